// One rank's record of lateness, and whether chance could explain it.
#pragma once

#include <array>

#include "tools/inspector/verbs/stragglers/timings.h"

namespace hangtrace::inspector::stragglers {

// Delays are counted at several levels, each four times the last, so that frequent jitter on all ranks does
// not hide rare long delays on one.
constexpr size_t kLevels = 10;

// A delay matters from this share of the job's time.
constexpr float kShareThatMatters = 0.01F;

// How many of one meeting's ranks were late by at least each level.
struct Contest {
  explicit Contest(size_t compared) : ranks(compared) {}
  void add(Seconds delay);

  size_t ranks;
  std::array<uint32_t, kLevels> late{};
};

struct Delays {
  void add(Seconds delay, uint64_t in_communicator);

  std::vector<Seconds> each;
  Seconds total{};
  Seconds worst{};
  uint64_t communicator = 0;  // that of the worst
};

class Record {
 public:
  // `delay` is 0 if the rank was on time, and `share` is its share of the job's time.
  void note(const Contest& contest, Seconds delay, float share);

  [[nodiscard]] uint32_t late() const { return levels_[0].late; }
  [[nodiscard]] bool matters() const { return levels_[0].share >= kShareThatMatters; }
  // Whether its delays matter, and are too many for all of a job's `ranks` being equally likely to be late.
  [[nodiscard]] bool stands_out(size_t ranks) const;

  uint32_t compared = 0;
  uint32_t held_up = 0;    // late, but only by as much as it had waited elsewhere
  uint32_t undecided = 0;  // late, and it may have waited elsewhere
  float undecided_share = 0;
  std::map<std::pair<Call, uint32_t>, Delays> late_at;  // by call and site

 private:
  struct Level {
    uint32_t contests = 0;  // in which some rank was this late
    uint32_t late = 0;
    double expected = 0;
    float share = 0;
  };

  std::array<Level, kLevels> levels_;
};

}  // namespace hangtrace::inspector::stragglers
