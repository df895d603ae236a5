// What a process that surveys its job knows of the others, and of the dumps that tell of them.
#pragma once

#include <array>
#include <map>
#include <set>
#include <unordered_map>

#include "dump/protocol/sight.h"
#include "dump/protocol/step.h"

namespace hangtrace {

// Silences are timed on this process's clock, from when it saw each change.
class Roster {
 public:
  Roster(const Periods& periods, Sight& sight) : periods_(periods), sight_(sight) {}

  // The node of this author was last heard of at `when`, which may be before this process first looked.
  void backdate(uint64_t author, Time when) { backdated_ = {author, when}; }
  void take_node(const Input& in, std::vector<Snapshot> snapshots);
  void take_names(const std::vector<std::string>& names);
  void take(const std::string& name, Dump dump, Time now);
  // Keeps the detail of the processes that `details_to_read` was last asked about.
  void take_detail(Dump dump);
  // Every heartbeat that is worth reading has been read since `began`.
  void finish_pass(Time began);
  void drop_saved(bool detail_only);
  // The dumps of earlier rounds led to no report that still stands.
  void ignore_rounds_before(uint32_t round) noexcept { first_round_ = round; }

  [[nodiscard]] Search search(const Input& in) const;
  // The communicators with members that are not heard, and that have not been linked lately.
  [[nodiscard]] std::vector<uint64_t> links_to_make();
  [[nodiscard]] std::vector<std::string> heartbeats_to_read(Time now, bool all) const;
  [[nodiscard]] std::vector<std::string> saved_to_read(uint32_t round) const;
  // Those of every process in a small job, else of those in `wanted`.
  [[nodiscard]] std::vector<std::string> details_to_read(const std::vector<const Snapshot*>& wanted);

  enum class Basis : uint8_t {
    Heartbeats,
    Saved,    // with the dumps that were saved for a report
    Answers,  // the same, less the processes that have neither answered the round nor been found silent
  };
  // The report on this process's job, which lasts until the roster next changes.
  const Report& judge(Basis basis, uint32_t round = 0);

  struct Count {
    size_t running = 0;
    size_t saved = 0;
    size_t awaited = 0;     // can still save a dump
    size_t unanswered = 0;  // of those, not known to have run since the request
  };
  // Of the processes that have not ended, less those on one machine.
  [[nodiscard]] Count count(uint32_t round, uint64_t but_clock = 0) const;
  [[nodiscard]] size_t size() const noexcept { return processes_.size(); }
  [[nodiscard]] bool knows(uint64_t instance) const;
  [[nodiscard]] uint32_t last_round_heard() const noexcept { return last_round_heard_; }
  // Whether each heartbeat is known either to be fresh or to have stopped. One that has been seen only once
  // may be of any age, and would show a rank that is waiting as one behind.
  [[nodiscard]] bool is_current() const noexcept { return current_; }
  // Whether some process is left out of reports although it is not known to be working.
  [[nodiscard]] bool has_outdated() const;
  // When a process was last added.
  [[nodiscard]] Time grew() const noexcept { return grew_; }
  // The spokesman of another node that has the best claim to report.
  [[nodiscard]] std::optional<Seniority> first_rival(Time now) const;
  // Of processes on other nodes.
  [[nodiscard]] std::vector<Sighting> sightings(Time now) const;

 private:
  struct Process {
    Snapshot latest;
    std::optional<Snapshot> saved;
    std::string saved_in;
    Time changed{};         // when its pulse was last seen to be new
    Time heard = kLongAgo;  // the same, where that shows it to be recent
    Time dead_by = kNever;
    uint32_t round_heard = 0;                     // it has run since that request
    std::optional<uint64_t> progress_at_silence;  // set while it is silent
    bool outdated = false;                        // as in a Sighting
    bool frozen = false;                          // its spokesman says so
    bool local = false;
    bool ours = true;  // not of another run with the same ids

    [[nodiscard]] bool ended() const noexcept { return latest.exited || latest.gone; }
    [[nodiscard]] bool has_saved(uint32_t round) const noexcept { return saved && saved->round == round; }
  };
  // The dumps of one author.
  struct Source {
    bool has_dump = false;
    bool has_hang = false;
    uint64_t author = 0;  // 0 until its heartbeat has been read
    uint64_t beat = 0;
    Time written{};
    Time read{};
    Time changed{};
    uint32_t hang_round = 0;
    std::vector<uint64_t> processes;
  };

  Process& update(Snapshot snapshot, Time now, bool recent);
  void take_heartbeat(Source& source, Dump dump, Time now);
  void judge_silences(Time began);
  void count_members();
  void forget_those_that_moved();
  [[nodiscard]] static bool has_answered(const Process& process, uint32_t round);
  [[nodiscard]] const Process* find(uint64_t instance) const;
  void forget_reports() { reports_ = {}; }

  const Periods& periods_;
  Sight& sight_;
  std::unordered_map<uint64_t, Process> processes_;
  std::map<std::string, Source> sources_;  // by name without the suffix
  uint64_t own_ = 0;
  std::string own_name_;
  std::set<uint64_t> homes_;
  std::map<uint64_t, int> lacking_;  // by communicator, for how many passes it has lacked a member that runs
  std::set<uint64_t> detail_wanted_;
  std::map<uint64_t, Time> last_death_;  // by clock
  std::pair<uint64_t, Time> backdated_;
  uint32_t first_round_ = 0;
  uint32_t last_round_heard_ = 0;
  bool current_ = false;
  Time grew_ = kLongAgo;
  Time passed_ = kLongAgo;               // when the last whole pass began
  std::vector<uint64_t> starting_here_;  // they may cease to be neighbours
  std::vector<Sighting> next_door_;      // as of the own snapshot
  std::array<std::optional<Report>, 3> reports_;
};

}  // namespace hangtrace
