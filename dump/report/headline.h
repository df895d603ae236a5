// A report in one sentence.
#pragma once

#include <string>

#include "dump/analysis/report.h"

namespace hangtrace {

// What follows "hangtrace: VERDICT: ".
std::string headline(const Report& report);

// For `unknown`, the evidence that would have decided.
std::string what_is_lacking(const Report& report);

}  // namespace hangtrace
