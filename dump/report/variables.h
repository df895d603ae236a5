// The step that a rank is at, as its program counts.
#pragma once

#include <string>

#include "dump/analysis/report.h"

namespace hangtrace {

// Those of its main thread, or else of another that tells where it is.
std::span<const Variable> variables_of(const RankInfo& rank);

// "epoch=1 step=4".
std::string variables_text(std::span<const Variable> variables);

// "step=4, where ranks 0-2 have step=3". Empty if neither the rank nor the innocent have any.
std::string steps_text(const Report& report, const RankInfo& rank);

}  // namespace hangtrace
