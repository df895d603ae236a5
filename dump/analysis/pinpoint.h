// Names the operations behind a disagreement of digests.
#pragma once

#include <span>

#include "dump/analysis/report.h"

namespace hangtrace {

// Sets the position and each side's operation, as far as they can be known. `digests` are the sides' at
// `differed`.
void pinpoint(Mismatch& mismatch, std::span<const Digest> digests);

std::optional<Omission> find_omission(const Mismatch& mismatch);

// A skipped call pairs with the peer's next one if their arguments are equal, and the rank ends one call
// short. Only the call sites show it.
std::optional<Omission> find_omission(const RankOperation& waiter, const RankInfo& culprit, uint32_t channel);

}  // namespace hangtrace
