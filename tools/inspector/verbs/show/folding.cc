#include "tools/inspector/verbs/show/folding.h"

#include <algorithm>

namespace hangtrace::inspector::history {
namespace {

constexpr size_t kLongestRound = 512;  // lines

std::vector<Fold> runs_of(std::span<const uint64_t> keys) {
  std::vector<Fold> runs;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (i == 0 || keys[i] != keys[i - 1]) runs.push_back({i});
    ++runs.back().count;
  }
  return runs;
}

// The rounds at the end of `runs` that save the most lines; none if `rounds` is 0.
Fold best_rounds(std::span<const uint64_t> keys, std::span<const Fold> runs, size_t longest) {
  const size_t end = runs.size();
  const auto same = [&](const Fold& one, const Fold& other) {
    return one.count == other.count && keys[one.first] == keys[other.first];
  };
  Fold best;
  for (size_t lines = 2; lines <= std::min(longest, end / 2); ++lines) {
    // These would only find the same repeats again.
    if (best.rounds * best.lines >= lines && lines % best.lines == 0) continue;
    size_t matched = 0;
    while (matched + lines < end && same(runs[end - 1 - matched], runs[end - 1 - matched - lines])) ++matched;
    const size_t rounds = matched / lines;
    if (rounds * lines <= best.rounds * best.lines) continue;
    const size_t first = runs[end - (rounds + 1) * lines].first;
    best = {first, runs[end - lines].first - first, rounds, lines};
  }
  return best;
}

}  // namespace

std::vector<Fold> fold(std::span<const uint64_t> keys, size_t limit) {
  const std::vector<Fold> runs = runs_of(keys);
  std::vector<Fold> lines;
  for (size_t end = runs.size(); end > 0 && lines.size() < limit;) {
    const Fold rounds =
        best_rounds(keys, std::span(runs).first(end), std::min(kLongestRound, limit - lines.size() - 1));
    for (size_t i = 0; i < std::max<size_t>(rounds.lines, 1); ++i) lines.push_back(runs[--end]);
    if (rounds.rounds == 0) continue;
    lines.push_back(rounds);
    end -= rounds.rounds * rounds.lines;
  }
  std::ranges::reverse(lines);
  return lines;
}

}  // namespace hangtrace::inspector::history
