// The report that people read, in colour.
#pragma once

#include <span>

#include "dump/report/text.h"
#include "tools/inspector/terminal/terminal.h"

namespace hangtrace::inspector {

// "missing: rank 1 has not called AllReduce #2; 2 ranks have waited 4.2 s"
std::string painted_verdict(const Report& report, const Paint& paint);

std::string painted_rows(std::span<const ReportRow> rows, const Paint& paint);

// Without colour it is what a job prints. `advice` is a command to end with, or empty.
std::string painted_report(const Report& report, std::string_view advice, const Paint& paint);

}  // namespace hangtrace::inspector
