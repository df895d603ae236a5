// The reporter's knowledge of the other processes in its job.
#pragma once

#include <map>

#include "shim/clock.h"
#include "shim/watchdog/neighbours.h"

namespace hangtrace {

class Roster {
 public:
  Roster(Exchange& exchange, Neighbours& neighbours, Duration timeout)
      : exchange_(exchange), neighbours_(neighbours), timeout_(timeout) {}

  // Reads the job's heartbeats. Silences are timed on this process's clock, from when it saw each change.
  void refresh(Snapshot own, uint32_t collecting_round);
  // The process was last heard of at `when`, which may be before this roster first looked.
  void backdate(uint64_t instance, Clock::time_point when) { backdated_ = {instance, when}; }
  // Fetches the dumps saved for `round`. Returns whether every process that still can has saved one.
  bool collect(uint32_t round);
  [[nodiscard]] bool holds_saved(uint32_t round) const;
  // Loads the detail of the saved dumps: all of them in a small job, else those in `wanted`.
  void load_detail(const std::vector<const Snapshot*>& wanted);
  void drop_saved(bool detail_only);

  // The report on this process's job, which is valid until the roster changes.
  [[nodiscard]] Report judge(bool with_saved) const;
  [[nodiscard]] bool knows(uint64_t instance) const;
  [[nodiscard]] const std::vector<Sighting>& sightings() const noexcept { return sightings_; }
  [[nodiscard]] const std::vector<ProcessId>& silent() const noexcept { return silent_; }

  [[nodiscard]] const std::vector<ProcessId>& running_here() const noexcept { return running_here_; }

 private:
  struct Peer {
    std::optional<Snapshot> latest;  // dropped while the process is not linked to this job
    std::optional<Snapshot> saved;
    std::vector<uint64_t> communicators;
    Duration pulse{};
    Clock::time_point changed;
    Clock::time_point fetched;
    bool member = false;
    bool ended = false;
    bool listed = false;
    bool can_answer = true;
  };

  void fetch(const std::string& name, Peer& peer, Clock::time_point now);
  void link(const Snapshot& own, Clock::time_point now);
  void check(Peer& peer, uint64_t own_clock, uint32_t collecting_round, Clock::time_point now);

  Exchange& exchange_;
  Neighbours& neighbours_;
  Duration timeout_;
  std::map<std::string, Peer> peers_;  // by file name without the suffix
  uint64_t own_instance_ = 0;
  bool complete_ = false;  // every communicator's members are known, so other jobs need not be read again
  Clock::time_point refreshed_;
  std::pair<uint64_t, Clock::time_point> backdated_;
  std::vector<Sighting> sightings_;
  std::vector<ProcessId> silent_;
  std::vector<ProcessId> running_here_;
};

}  // namespace hangtrace
