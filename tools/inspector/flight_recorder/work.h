// From one rank's entries to its operations, and how far each has come.
#pragma once

#include "tools/inspector/flight_recorder/trace.h"

namespace hangtrace::flight_recorder {

struct Work {
  Operation operation;  // without a channel, and for a send or a receive without a position
  Duration seen{};      // when it was seen to finish

  [[nodiscard]] bool finished() const noexcept { return operation.gpu == GpuState::Finished; }
  // Whether it cannot finish on one member before all have called it.
  [[nodiscard]] bool needs_all() const noexcept;
};

// What one rank did in one process group. The lists are oldest first.
struct GroupWork {
  std::vector<Work> collectives;  // a coalesced group of them is one, as PyTorch counts
  std::vector<Work> transfers;
  uint64_t issued = 0;        // the position of the last collective
  bool all_transfers = true;  // none has left the ring
  bool uncounted = false;

  [[nodiscard]] bool empty() const noexcept { return collectives.empty() && transfers.empty(); }
  [[nodiscard]] const Work* collective_at(uint64_t position) const;
};

struct RankWork {
  std::vector<GroupWork> groups;  // as in the trace
  Duration first{};               // the earliest and the latest moment that the dump shows
  Duration last{};
  bool wrapped = false;  // older entries are gone
  bool holes = false;    // so are some between those that are left
  bool lost = false;     // one that is gone may be unfinished
  bool timed = false;
};

RankWork work_of(const Trace& trace);

}  // namespace hangtrace::flight_recorder
