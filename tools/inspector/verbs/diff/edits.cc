#include "tools/inspector/verbs/diff/edits.h"

#include <algorithm>
#include <limits>

namespace hangtrace::inspector::history {
namespace {

// The work is quadratic, so it is done on this many tokens at a time.
constexpr size_t kWindow = 1024;
// Among equal calls, only the sites tell which one was skipped, and it may be this far before the difference.
constexpr size_t kLookBack = 64;

// The costs rank explanations as follows. One odd call among equal ones is a change if the ranks are in step
// after it. It is an insertion if that leaves them level or matches the last call, unless it has the same
// site. Calls that all differ are changes, however many they are.
using Cost = int64_t;
constexpr Cost kOtherSite = 1;
constexpr Cost kUnit = 2 * kWindow;
constexpr Cost kChange = 8 * kUnit;
constexpr Cost kChangeAtOneSite = 6 * kUnit;
constexpr Cost kOpenGap = 12 * kUnit;
constexpr Cost kInGap = 4 * kUnit;
constexpr Cost kAhead = 9 * kUnit;
constexpr Cost kEndOnChange = 12 * kUnit;
constexpr Cost kNever = std::numeric_limits<Cost>::max() / 2;

Cost pairing_cost(const Token& left, const Token& right) {
  const bool sited = left.site != 0 && right.site != 0;
  if (left.signature == right.signature) return sited && left.site != right.site ? kOtherSite : 0;
  return sited && left.site == right.site ? kChangeAtOneSite : kChange;
}

// Gotoh's alignment with affine gaps, in which the end of either side may be left over.
class Aligner {
 public:
  Aligner(std::span<const Token> left, std::span<const Token> right)
      : left_(left), right_(right), came_from_((left.size() + 1) * (right.size() + 1)) {}

  std::vector<Edit> align() && {
    std::vector<Costs> above(right_.size() + 1);
    std::vector<Costs> row(right_.size() + 1);
    for (size_t i = 0; i <= left_.size(); ++i) {
      for (size_t j = 0; j <= right_.size(); ++j) {
        Costs& costs = row[j] = {i + j == 0 ? 0 : kNever, kNever, kNever};
        if (i > 0 && j > 0)
          costs[kPair] = step(i, j, kPair, above[j - 1]) + pairing_cost(left_[i - 1], right_[j - 1]);
        if (i > 0) costs[kLeft] = step(i, j, kLeft, above[j]);
        if (j > 0) costs[kRight] = step(i, j, kRight, row[j - 1]);
        if (i > 0 && j > 0 && (i == left_.size() || j == right_.size())) consider_end(i, j, costs[kPair]);
      }
      std::swap(above, row);
    }
    return trace_back();
  }

 private:
  enum Move : uint8_t { kPair, kLeft, kRight };
  using Costs = std::array<Cost, 3>;  // of the best alignment that ends in each move

  std::array<Move, 3>& came_from(size_t i, size_t j) { return came_from_[i * (right_.size() + 1) + j]; }

  // On a tie a gap goes as late as it can, which is where the signatures first differ.
  Cost step(size_t i, size_t j, Move move, const Costs& before) {
    Cost best = kNever;
    for (const Move last : {kLeft, kRight, kPair}) {
      const Cost cost = before[last] + (move == kPair ? 0 : move == last ? kInGap : kOpenGap + kInGap);
      if (cost >= best) continue;
      best = cost;
      came_from(i, j)[move] = last;
    }
    return best;
  }

  // A side may be ahead by as much as it is longer. More than that is as unlikely as a gap.
  void consider_end(size_t i, size_t j, Cost cost) {
    const auto rest = static_cast<Cost>(left_.size() - i + right_.size() - j);
    const Cost longer =
        (static_cast<Cost>(left_.size()) - static_cast<Cost>(right_.size())) * (i < left_.size() ? 1 : -1);
    if (rest > 0) cost += kAhead + kInGap * std::max<Cost>(rest - std::max<Cost>(longer, 0), 0);
    if (left_[i - 1].signature != right_[j - 1].signature) cost += kEndOnChange;
    if (cost >= best_) return;
    best_ = cost;
    end_ = {i, j};
  }

  std::vector<Edit> trace_back() {
    std::vector<Edit> edits;
    auto [i, j] = end_;
    for (Move move = kPair; i + j > 0;) {
      const Move before = came_from(i, j)[move];
      if (move != kRight) --i;
      if (move != kLeft) --j;
      if (move == kPair) {
        edits.push_back(left_[i].signature == right_[j].signature ? Edit::Same : Edit::Changed);
      } else {
        edits.push_back(move == kLeft ? Edit::LeftOnly : Edit::RightOnly);
      }
      move = before;
    }
    std::ranges::reverse(edits);
    return edits;
  }

  std::span<const Token> left_;
  std::span<const Token> right_;
  std::vector<std::array<Move, 3>> came_from_;
  Cost best_ = kNever;
  std::pair<size_t, size_t> end_;
};

}  // namespace

std::vector<Edit> align(std::span<const Token> left, std::span<const Token> right) {
  std::vector<Edit> edits;
  const auto take = [&](Edit edit) {
    edits.push_back(edit);
    if (edit != Edit::RightOnly) left = left.subspan(1);
    if (edit != Edit::LeftOnly) right = right.subspan(1);
  };
  while (!left.empty() && !right.empty()) {
    const auto equal = static_cast<size_t>(
        std::ranges::mismatch(left, right, {}, &Token::signature, &Token::signature).in1 - left.begin());
    const size_t shorter = std::min(left.size(), right.size());
    for (size_t i = equal == shorter ? 0 : kLookBack; i < equal; ++i) take(Edit::Same);
    if (equal == shorter) break;
    // A window's end is not the history's, so only its first half is kept.
    const bool last = std::min(left.size(), right.size()) <= kWindow;
    const size_t reach = last ? 2 * kWindow : kWindow;
    std::vector<Edit> window =
        Aligner(left.first(std::min(left.size(), reach)), right.first(std::min(right.size(), reach))).align();
    if (!last) window.resize(std::min(window.size(), kWindow / 2));
    std::ranges::for_each(window, take);
    if (last) break;
  }
  return edits;
}

std::array<size_t, 2> take_leading_gap(std::vector<Edit>& edits,
                                       const std::array<std::vector<Token>, 2>& sides) {
  const auto gap = std::ranges::find_if(edits, [](Edit edit) { return edit != Edit::Same; });
  if (gap == edits.end() || *gap == Edit::Changed) return {};
  const auto end = std::find_if(gap, edits.end(), [&](Edit edit) { return edit != *gap; });
  const size_t side = *gap == Edit::LeftOnly ? 0 : 1;
  const auto length = static_cast<size_t>(end - gap);
  for (size_t i = 0; i < static_cast<size_t>(gap - edits.begin()); ++i) {
    if (sides[side][i].signature != sides[side][i + length].signature) return {};
  }
  edits.erase(gap, end);
  std::array<size_t, 2> passed{};
  passed[side] = length;
  return passed;
}

}  // namespace hangtrace::inspector::history
