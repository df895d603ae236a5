// The report that people read.
#pragma once

#include <string>

#include "dump/analysis/report.h"

namespace hangtrace {

std::string first_line(const Report& report);

// Fits one screen at any size of job. `where` is the path of the dumps, for the advice at the end.
std::string text_report(const Report& report, std::string_view where);

}  // namespace hangtrace
