// Shortens a list in which things repeat, singly or in rounds, as the operations of a training loop do.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace hangtrace::inspector::history {

// One line for the `count` items from `first` on.
struct Fold {
  size_t first = 0;
  size_t count = 0;
  // If 0, the items are all equal. Otherwise they are `rounds` earlier rounds of the next `lines` lines.
  size_t rounds = 0;
  size_t lines = 0;

  friend bool operator==(const Fold&, const Fold&) = default;
};

// Lines that cover the keys in order. It works from the end, so the last round is the one that is written
// out, and it leaves out the start where more than `limit` lines would be needed.
std::vector<Fold> fold(std::span<const uint64_t> keys, size_t limit);

}  // namespace hangtrace::inspector::history
