// Names the operations behind a disagreement of digests.
#pragma once

#include <span>

#include "dump/analysis/report.h"

namespace hangtrace {

// Sets the position and each side's operation, as far as they can be known. `digests` are the sides' at
// `differed`.
void pinpoint(Mismatch& mismatch, std::span<const Digest> digests);

}  // namespace hangtrace
