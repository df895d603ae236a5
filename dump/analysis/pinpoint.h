// Names the operations behind a disagreement of digests.
#pragma once

#include "dump/analysis/report.h"

namespace hangtrace {

// Sets the position and each side's operation, as far as they can be known. A side's example may be older
// than its digest.
void pinpoint(Mismatch& mismatch);

}  // namespace hangtrace
