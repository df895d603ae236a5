// The reporter's knowledge of the other processes in its job.
#pragma once

#include <algorithm>
#include <map>

#include "dump/base/clock.h"
#include "shim/watchdog/neighbours.h"

namespace hangtrace {

class Peers {
 public:
  Peers(Exchange& exchange, Neighbours& neighbours, Duration timeout)
      : exchange_(exchange), neighbours_(neighbours), timeout_(timeout) {}

  // Reads the job's heartbeats. Silences are timed on this process's clock, from when it saw each change.
  void refresh(Snapshot own, uint32_t collecting_round);
  // The process was last heard of at `when`, which may be before this process first looked.
  void backdate(uint64_t instance, Clock::time_point when) { backdated_ = {instance, when}; }
  // Fetches the dumps saved for `round`. Returns whether every process that still can has saved one.
  bool collect(uint32_t round);
  [[nodiscard]] bool holds_saved(uint32_t round) const;
  // How many of the processes that have not ended have a dump for `round`, and how many there are.
  [[nodiscard]] std::pair<size_t, size_t> count_saved(uint32_t round);
  // Loads the detail of the saved dumps: all of them in a small job, else those in `wanted`.
  void load_detail(const std::vector<const Snapshot*>& wanted);
  void drop_saved(bool detail_only);

  // The report on this process's job. `refresh` and `load_detail` end the life of either kind; `collect`
  // and `drop_saved` that of one made with the saved dumps.
  const Report& judge(bool with_saved);
  bool knows(uint64_t instance);
  // Whether each heartbeat is known either to be fresh or to have stopped. One that has been seen only once,
  // or not since the exchange failed, may be of any age, and would show a rank that is waiting as one behind.
  [[nodiscard]] bool is_current() const noexcept { return current_; }
  // Whether the process runs on this machine, but its heartbeats do not reach the exchange.
  [[nodiscard]] bool is_mute(uint64_t instance) const { return std::ranges::count(mute_, instance) != 0; }
  // Whether some heartbeat is late, and not yet stale.
  [[nodiscard]] bool is_fading() const noexcept { return fading_; }
  // Since a member was added or the exchange failed, either of which means that more may yet be heard.
  [[nodiscard]] Duration calm_for() const noexcept { return Clock::now() - disturbed_; }

  [[nodiscard]] const std::vector<Sighting>& sightings() const noexcept { return sightings_; }
  [[nodiscard]] const std::vector<ProcessId>& silent() const noexcept { return silent_; }
  [[nodiscard]] const std::vector<ProcessId>& running_here() const noexcept { return running_here_; }

 private:
  enum class Freshness : uint8_t { Unseen, SeenOnce, Fresh };
  struct Peer {
    std::optional<Snapshot> latest;  // dropped while the process is not linked to this job
    std::optional<Snapshot> saved;
    std::vector<uint64_t> communicators;
    Duration pulse{};
    Clock::time_point changed;
    Clock::time_point fetched;
    std::optional<uint64_t> progress_at_silence;  // set while its heartbeat is stale
    Freshness freshness = Freshness::Unseen;
    bool member = false;
    bool ended = false;
    bool listed = false;
    bool can_answer = true;
  };
  using Entry = std::pair<const std::string, Peer>;
  using Progress = std::unordered_map<uint64_t, uint64_t>;  // finished collectives by communicator

  void excuse_silences(Clock::time_point now);
  void read_heartbeats(const std::string& own_name, Clock::time_point now);
  void fetch(std::span<Entry* const> entries, Clock::time_point now);
  // Returns the job's communicators.
  std::vector<uint64_t> link(const Snapshot& own, Clock::time_point now);
  void check(Peer& peer, const Snapshot& own, uint32_t collecting_round, Clock::time_point now);
  bool works_unheard(Peer& peer);

  Exchange& exchange_;
  Neighbours& neighbours_;
  Duration timeout_;
  std::map<std::string, Peer> peers_;  // by file name without the suffix
  uint64_t own_instance_ = 0;
  bool complete_ = false;  // every communicator's members are known, so other jobs need not be read again
  bool current_ = false;
  bool fading_ = false;
  uint64_t failures_ = 0;
  Clock::time_point refreshed_;
  Clock::time_point disturbed_;
  std::pair<uint64_t, Clock::time_point> backdated_;
  std::optional<Progress> progress_;
  std::optional<Report> on_heartbeats_;
  std::optional<Report> on_saved_;
  std::vector<Sighting> sightings_;
  std::vector<uint64_t> mute_;
  std::vector<ProcessId> silent_;
  std::vector<ProcessId> running_here_;
};

}  // namespace hangtrace
