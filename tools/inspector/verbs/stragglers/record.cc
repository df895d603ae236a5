#include "tools/inspector/verbs/stragglers/record.h"

#include <algorithm>
#include <cmath>

namespace hangtrace::inspector::stragglers {
namespace {

constexpr Seconds kSecondLevel = std::chrono::microseconds(250);
constexpr double kChanceOfBlame = 0.001;  // for a whole job, at each level
constexpr uint32_t kFewestDelays = 3;

size_t levels_reached(Seconds delay) {
  size_t levels = delay > Seconds{} ? 1 : 0;
  for (Seconds level = kSecondLevel; levels < kLevels && delay >= level; level *= 4) ++levels;
  return levels;
}

// Chernoff's bound on the chance of `hits` or more, as a logarithm. It holds for unequal trials too.
double log_chance(double hits, double trials, double expected) {
  if (hits <= expected) return 0;
  const double misses = trials - hits;
  return -hits * std::log(hits / expected) -
         (misses > 0 ? misses * std::log(misses / (trials - expected)) : 0);
}

}  // namespace

void Contest::add(Seconds delay) {
  for (uint32_t& count : std::span(late).first(levels_reached(delay))) ++count;
}

void Delays::add(Seconds delay, uint64_t in_communicator) {
  each.push_back(delay);
  total += delay;
  if (delay > worst) communicator = in_communicator;
  worst = std::max(worst, delay);
}

void Record::note(const Contest& contest, Seconds delay, float share) {
  ++compared;
  const size_t reached = levels_reached(delay);
  for (size_t i = 0; i < kLevels && contest.late[i] != 0; ++i) {
    Level& level = levels_[i];
    ++level.contests;
    level.expected += contest.late[i] / static_cast<double>(contest.ranks);
    if (i >= reached) continue;
    ++level.late;
    level.share += share;
  }
}

bool Record::stands_out(size_t ranks) const {
  return std::ranges::any_of(levels_, [&](const Level& level) {
    return level.late >= kFewestDelays && level.share >= kShareThatMatters &&
           log_chance(level.late, level.contests, level.expected) <
               std::log(kChanceOfBlame / static_cast<double>(ranks));
  });
}

}  // namespace hangtrace::inspector::stragglers
