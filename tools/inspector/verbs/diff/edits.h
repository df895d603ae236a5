// Aligns two ranks' calls on one channel, so that a call that one of them skipped is one difference.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace hangtrace::inspector::history {

struct Token {
  uint64_t signature = 0;
  uint64_t site =
      0;  // it only decides between alignments that are nearly as good; 0 if it cannot be compared
};

enum class Edit : uint8_t { Same, Changed, LeftOnly, RightOnly };

// Both begin at the same position. The edits take each token once, in order, and stop where either side ends:
// the rest of the other is no difference, as that rank may simply be ahead.
std::vector<Edit> align(std::span<const Token> left, std::span<const Token> right);

// If the first difference is a gap that fits as well at the very start, this removes it from the edits, and
// returns how many tokens of each side the edits then pass over.
std::array<size_t, 2> take_leading_gap(std::vector<Edit>& edits,
                                       const std::array<std::vector<Token>, 2>& sides);

}  // namespace hangtrace::inspector::history
