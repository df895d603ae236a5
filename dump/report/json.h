// The report that programs read.
#pragma once

#include <span>
#include <string>

#include "dump/analysis/report.h"

namespace hangtrace {

// Describes `chosen`, and lists all of `jobs`. `skipped` says which inputs could not be read.
std::string json_report(const Report& chosen, std::span<const Report> jobs,
                        std::span<const std::string> skipped);

}  // namespace hangtrace
