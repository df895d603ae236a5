// One look at a job. A board owns all that it holds, so it outlives the dumps that it was made from.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dump/analysis/report.h"

namespace hangtrace::inspector::top {

// Worst first.
enum class State : uint8_t {
  Gone,
  Failed,   // it exited with an error
  Silent,   // its peers no longer hear it
  Stale,    // its snapshot has stopped changing
  Behind,   // it has not made a call that others wait in, and waits for nobody
  Waiting,  // for more than a moment
  Idle,
  Running,
  Exited,
};

constexpr std::string_view name(State state) noexcept {
  constexpr std::string_view kNames[] = {"gone",    "failed", "silent",  "stale", "behind",
                                         "waiting", "idle",   "running", "exited"};
  return kNames[static_cast<size_t>(state)];
}

// A rank in one communicator.
struct Standing {
  uint64_t communicator = 0;
  uint64_t position = 0;  // of its last collective call
  uint64_t finished = 0;
  std::optional<uint64_t> transfers;  // finished sends and receives, unless its heartbeat left some out
  std::optional<double> rate;         // finished operations a second
  Duration waited{};
  std::string operation;  // the one that it waits in
  bool waiting = false;   // for more than a moment
  bool behind = false;
};

struct RankRow {
  GlobalRank label = GlobalRank::Unnamed;
  std::string host;
  int32_t device = -1;
  State state = State::Running;
  bool culprit = false;
  Duration unheard{};  // for how long nothing new has come from it, where that is too long
  std::optional<double> rate;
  std::vector<Standing> standings;  // the most telling first

  [[nodiscard]] Duration waited() const { return standings.empty() ? Duration{} : standings.front().waited; }
};

struct CommunicatorRow {
  uint64_t id = 0;
  std::string name;
  int32_t size = 0;
  int32_t heard = 0;
  uint64_t lowest = ~uint64_t{0};  // position
  uint64_t highest = 0;
  std::optional<double> rate;  // its members' median
  int32_t waiting = 0;
  Duration waited{};
  std::string operation;  // that of the longest wait
  std::vector<GlobalRank> behind;
};

struct Board {
  std::string job;
  std::string name;
  uint32_t restart = 0;
  std::string_view state;  // one of kJobStates
  Verdict verdict = Verdict::Healthy;
  std::string summary;
  std::vector<GlobalRank> culprits;
  size_t ranks_expected = 0;
  std::vector<GlobalRank> unheard;
  size_t other_jobs = 0;
  Duration heartbeat{};
  bool blind = false;                          // some rank cannot see its GPU's progress
  std::vector<CommunicatorRow> communicators;  // worst first
  std::vector<RankRow> ranks;                  // worst first
  std::vector<std::string> skipped;
};

}  // namespace hangtrace::inspector::top
