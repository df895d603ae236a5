// What some ranks' hosts and GPUs did over time. The page and the trace both draw this.
#pragma once

#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "dump/analysis/report.h"

namespace hangtrace::inspector {

enum class Outcome : uint8_t {
  // On a thread.
  Returned,
  Inside,
  // On a stream. A dump does not say when the GPU began a launch, so each starts as early as it can have.
  Timed,
  Untimed,  // finished, with no kernel marks; it has no length
  Unseen,   // it has no marks at all; it has a length only if the rank is found to wait in it
  Running,
  NotReached,
  Queued,  // behind an unfinished launch on the same stream; it has no length
  // On either.
  Aborted,
  Failed,
};

std::string_view name(Outcome outcome);

// One call, or one group of calls.
struct Slice {
  Duration start{};
  Duration length{};
  Outcome outcome = Outcome::Returned;
  bool stuck = false;
  bool disputed = false;                     // the mismatch is about it
  std::vector<const Operation*> operations;  // the one that tells most is first
};

// "AllReduce #7", or "Send #3 to peer 1 and 5 more".
std::string title(const Slice& slice);

// Its slices are in order of their starts, and no two that have a length overlap. Those that would are on
// further tracks of the same name.
struct Track {
  std::string name;
  bool on_gpu = false;
  std::vector<Slice> slices;
};

// A stretch in which a rank is gone or silent, or in which a culprit makes no call.
struct Absence {
  Duration start{};
  Duration length{};
  std::string text;
};

struct Row {
  RankInfo rank;
  std::vector<Track> tracks;  // threads, then streams
  std::optional<Absence> absence;
  std::unique_ptr<std::deque<Operation>> operations;  // that its slices point to
};

// Times count back from the last snapshot, which is at 0. It points into the report's snapshots.
struct Timeline {
  std::vector<Row> rows;
  Duration start{};
  std::vector<std::string> notes;  // how to read it, and what it leaves out

  // One for each of a rank's call sites.
  [[nodiscard]] std::vector<RankOperation> callers() const;
};

// Keeps about `launches` of each rank's, around the first that has not finished.
Timeline make_timeline(const Report& report, std::span<const RankInfo> ranks, size_t launches);

}  // namespace hangtrace::inspector
