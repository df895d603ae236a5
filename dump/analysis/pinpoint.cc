#include "dump/analysis/pinpoint.h"

#include <algorithm>
#include <unordered_map>

#include "dump/analysis/history.h"

namespace hangtrace {
namespace {

constexpr uint64_t kMaxSearch = uint64_t{1} << 26;

using Shapes = std::unordered_map<uint64_t, const Shape*>;  // by signature; the earliest of each

Shapes shapes_of(const Side& side) {
  Shapes shapes;
  if (!side.example.snapshot->detail) return shapes;
  for (const Shape& shape : side.example.snapshot->detail->shapes) {
    if (shape.channel != side.channel) continue;
    const Shape*& kept = shapes[signature(shape.arguments)];
    if (kept == nullptr || shape.first < kept->first) kept = &shape;
  }
  return shapes;
}

Operation from_shape(const Shape& shape, uint64_t position) {
  return {.channel = shape.channel, .position = position, .arguments = shape.arguments, .site = shape.site};
}

// If one operation alone differs, the difference of the plain sums is that of its two signatures, and
// only at its position do they give the difference of the ordered sums.
bool solve(Mismatch& mismatch) {
  const Digest& one = mismatch.sides[0].digest;
  const Digest& other = mismatch.sides[1].digest;
  const Shapes theirs = shapes_of(mismatch.sides[1]);
  for (const auto& [mine, shape] : shapes_of(mismatch.sides[0])) {
    const auto match = theirs.find(mine - (one.plain - other.plain));
    if (match == theirs.end() || match->first == mine) continue;
    const uint64_t from = std::max({mismatch.agreed + 1, shape->first, match->second->first});
    for (uint64_t position = from; position <= mismatch.differed && position - from < kMaxSearch;
         ++position) {
      if (combine(mine, position) - combine(match->first, position) != one.ordered - other.ordered) continue;
      mismatch.position = mismatch.differed = position;
      mismatch.agreed = position - 1;
      mismatch.sides[0].operation = from_shape(*shape, position);
      mismatch.sides[1].operation = from_shape(*match->second, position);
      return true;
    }
  }
  return false;
}

// The first use of arguments that the other side has never used is a disagreement for certain.
bool find_novelty(Mismatch& mismatch) {
  const Shapes shapes[] = {shapes_of(mismatch.sides[0]), shapes_of(mismatch.sides[1])};
  if (shapes[0].empty() || shapes[1].empty()) return false;
  const auto find = [&](size_t side, auto wanted) {
    for (const auto& [key, shape] : shapes[side]) wanted(*shape, !shapes[1 - side].contains(key));
  };
  const auto issued = [](const Side& side) { return side.example.snapshot->channels[side.channel].issued; };
  const uint64_t last = std::min({mismatch.differed, issued(mismatch.sides[0]), issued(mismatch.sides[1])});
  uint64_t first = last + 1;
  for (const size_t side : {0, 1}) {
    find(side, [&](const Shape& shape, bool novel) {
      if (novel && shape.first > mismatch.agreed) first = std::min(first, shape.first);
    });
  }
  if (first > last) return false;
  mismatch.position = mismatch.differed = first;
  for (const size_t side : {0, 1}) {
    find(side, [&](const Shape& shape, bool /*novel*/) {
      if (shape.first == first) mismatch.sides[side].operation = from_shape(shape, first);
    });
  }
  return true;
}

}  // namespace

void pinpoint(Mismatch& mismatch) {
  std::vector<History> histories;
  histories.reserve(mismatch.sides.size());
  for (const Side& side : mismatch.sides) histories.emplace_back(*side.example.snapshot, side.channel);
  if (mismatch.agreed + 1 == mismatch.differed) mismatch.position = mismatch.differed;
  const bool held = histories[0].contains(mismatch.position) && histories[1].contains(mismatch.position);
  if (!held && !solve(mismatch) && !find_novelty(mismatch) && mismatch.position == 0) {
    // The first disagreement is lost; show the first that the rings still hold.
    for (uint64_t position = histories[0].after(0); position != 0; position = histories[0].after(position)) {
      const auto other = histories[1].find(position);
      if (other && signature(other->arguments) != signature(histories[0].find(position)->arguments)) {
        mismatch.position = position;
        break;
      }
    }
  }
  for (size_t i = 0; i < histories.size(); ++i) {
    if (const auto found = histories[i].find(mismatch.position)) mismatch.sides[i].operation = found;
  }
}

}  // namespace hangtrace
