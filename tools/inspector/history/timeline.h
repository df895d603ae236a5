// One rank's operations in the order of its calls, with what became of each.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dump/analysis/job.h"

namespace hangtrace::inspector::history {

enum class Progress : uint8_t {
  Finished,
  Called,      // and no marks say more
  Unfinished,  // and Flight Recorder says no more
  Queued,
  Reached,
  InCall,
  Unpolled,
  Aborted,
  Failed,
};

constexpr std::string_view name(Progress progress) noexcept {
  constexpr std::string_view kNames[] = {"finished", "called",   "unfinished", "queued", "reached",
                                         "in-call",  "unpolled", "aborted",    "failed"};
  return kNames[static_cast<size_t>(progress)];
}

struct Entry {
  Operation operation;
  uint32_t communicator = 0;  // an index into Job::communicators
  Progress progress = Progress::Finished;
  bool stuck = false;              // not true of work that is only queued behind a stuck operation
  std::optional<GlobalRank> peer;  // of a send or a receive, if it is heard from

  // The GPU alone saw it, so the time of its call is not known.
  [[nodiscard]] bool replayed() const noexcept {
    return operation.id == 0 && operation.gpu != GpuState::Unknown;
  }
  [[nodiscard]] bool unfinished() const noexcept { return stuck || progress > Progress::Called; }
};

struct Timeline {
  RankInfo rank;
  uint32_t index = 0;          // into Job::ranks
  std::vector<Entry> entries;  // oldest first

  [[nodiscard]] const Snapshot& snapshot() const { return *rank.snapshot; }
};

// With `communicator`, only the operations on that one.
Timeline timeline_of(const Job& job, const Report& report, uint32_t rank,
                     std::optional<uint32_t> communicator);

// "AllReduce #7" or "Recv #3 from rank 2". With `first`, "AllReduce #2-7".
std::string entry_name(const Entry& entry, const Entry* first = nullptr);

// "finished in 206 ms", "queued" or "STUCK 61 s, reached".
std::string progress_text(const Entry& entry);

// What the histories lack, in a phrase each.
std::vector<std::string> gaps_in(std::span<const Timeline> timelines);

}  // namespace hangtrace::inspector::history
