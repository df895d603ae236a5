// Step one: what is kept of each rank's history, in a form small enough to hold for a whole job.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "dump/analysis/grouping.h"
#include "dump/analysis/report.h"

namespace hangtrace::inspector::stragglers {

using Seconds = std::chrono::duration<float>;

// What a launch did. Ranks that meet in a launch agree on it.
struct Kind {
  Call call = Call::Unknown;  // Unknown for a group of different collectives
  uint64_t bytes = 0;         // as nccl-tests counts them
  uint32_t operations = 0;
  int32_t root = 0;
  bool meeting = false;  // no rank can finish it before all have arrived

  friend auto operator<=>(const Kind&, const Kind&) = default;
};

// One timed launch on one rank.
struct Sample {
  uint32_t position = 0;  // its low bits, which no history is long enough to repeat
  uint32_t rank = 0;      // an index into Report::ranks
  uint32_t kind = 0;
  uint32_t site : 30 = 0;
  bool is_root : 1 = false;
  bool complete : 1 = false;  // the three sums below leave no launch out
  Seconds time{};
  // Of a meeting, the rank's time in NCCL since the communicator's last one.
  Seconds in_rooted{};  // in this communicator's rooted collectives
  Seconds elsewhere{};  // in everything else
  Seconds carried{};  // in launches from before that meeting, which other streams may have been running still
};

struct Communicator {
  int32_t size = 0;
  int32_t members = 0;    // those with a history
  uint64_t meetings = 0;  // timed or not; the most that one member has
  Seconds span{};         // the time that its samples stand for
  std::deque<Sample> collectives;
  std::deque<Sample> receives;
};

// Launches, summed over the ranks.
struct Coverage {
  uint64_t launches = 0;
  uint64_t timed = 0;
  uint64_t unmarked = 0;  // nothing is known of the GPU's progress
  uint64_t over_budget = 0;
  uint64_t half_marked = 0;  // with no time although every launch was to have kernels
  uint64_t on_several_streams = 0;
  uint64_t point_to_point = 0;
  uint64_t dropped = 0;  // the oldest, to bound the memory
  size_t ranks = 0;      // with a history
  size_t ranks_with_graphs = 0;
};

class Timings {
 public:
  using SiteText = std::function<std::string(const Snapshot&, uint32_t site)>;
  static constexpr size_t kSamples = 6'000'000;

  // Keeps about `samples` in all. `job` must outlive it.
  Timings(const Report& job, SiteText site_text, size_t samples = kSamples);

  // Takes one snapshot with detail for each process.
  void add(const Snapshot& snapshot);

  std::map<uint64_t, Communicator> communicators;  // by id
  std::vector<Kind> kinds;
  std::vector<std::string> sites{""};
  Coverage coverage;

 private:
  class Reader;

  const Report& job_;
  SiteText site_text_;
  size_t samples_each_;
  Identities identities_;
  std::unordered_set<uint64_t> mixed_;                 // see Job::Communicator
  std::unordered_multimap<uint64_t, uint32_t> ranks_;  // by instance
  std::map<Kind, uint32_t> kind_numbers_;
  std::unordered_map<uint64_t, uint32_t> sites_by_key_;
  std::unordered_map<std::string, uint32_t> sites_by_text_{{"", 0}};
};

}  // namespace hangtrace::inspector::stragglers
