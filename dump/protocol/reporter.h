// The one process in a job that compares ranks and prints.
#pragma once

#include "dump/protocol/notice.h"
#include "dump/protocol/survey.h"

namespace hangtrace {

// Any spokesman may survey; it reports only while it is the most senior that is heard.
class Reporter {
 public:
  Reporter(const Periods& periods, Sight& sight) : periods_(periods), sight_(sight) {}
  Reporter(const Reporter&) = delete;
  Reporter& operator=(const Reporter&) = delete;

  // Another reporter's notice, and since when that has been quiet.
  void inherit(const Notice& notice, Time quiet_since);
  // The dump of a process that has seen a death.
  void hear_alarm(std::string name) { survey_.read_first(std::move(name)); }
  void be_eager_until(Time time) noexcept { eager_until_ = time; }

  // Those that return a notice have written it.
  const Notice* step(Input& in, bool arrives, Output& out);
  const Notice& resign(const Input& in, Output& out);
  const Notice& confirm_abort(const Input& in, Output& out);

  // A claim silences everybody else, so the step after it must be this or `step`.
  void print_claimed(const Input& in, Output& out);
  [[nodiscard]] bool is_claiming() const noexcept {
    return task_ == Task::ClaimingReport || task_ == Task::ClaimingRecovery;
  }

  // For a process that is exiting. The step returns whether there are more.
  void begin_last_look(const Input& in);
  bool step_last_look(Input& in, Output& out);

  [[nodiscard]] bool leads() const noexcept { return leads_; }
  [[nodiscard]] const std::optional<AbortOrder>& order() const noexcept { return order_; }
  [[nodiscard]] std::vector<Sighting> sightings(Time now) const { return roster_.sightings(now); }

 private:
  using Basis = Roster::Basis;
  enum class Task : uint8_t { Watching, LoadingDetail, ClaimingReport, ClaimingRecovery };

  // reporter.cc
  bool take_results(Input& in, Output& out);
  void evaluate(const Input& in, bool arrives, Output& out);
  void take_office(const Input& in, const Report& now);
  void plan_next_pass(const Input& in, Output& out);
  bool write_notice(const Input& in, Output& out);

  // reporter_episodes.cc
  [[nodiscard]] bool deserves_a_report(const Report& now, Time time);
  void follow_episode(const Report& now, Time time, Output& out);
  void claim_recovery(const Report& now, Output& out);
  void begin_collecting(const Report& now, Time time);
  [[nodiscard]] bool has_collected(const Report& now, Time time);
  void begin_announcing(Time time);
  void announce(Time time, Output& out);

  // reporter_abort.cc
  void consider_aborting(const Input& in, const Report& now, Output& out);
  void reconsider_aborting(const Input& in, const Report& now, Output& out);
  void call_off(const Input& in, Output& out);

  const Periods& periods_;
  Sight& sight_;
  Roster roster_{periods_, sight_};
  Survey survey_{periods_, roster_};
  Task task_ = Task::Watching;

  bool has_judged_ = false;
  bool leads_ = false;
  Notice notice_;
  std::string written_;  // the last notice, without its serial and time
  std::optional<Notice> inherited_;
  std::pair<uint64_t, uint64_t> last_inherited_;  // author and serial
  std::vector<uint64_t> anchors_;
  Notice resignation_;
  Duration pace_ = periods_.heartbeat;  // of passes over the heartbeats
  Time saved_began_ = kLongAgo;
  Time heartbeats_began_ = kLongAgo;
  Time judged_ = kLongAgo;
  Time eager_until_ = kLongAgo;
  size_t heard_ = 0;

  std::pair<uint64_t, Time> suspicion_;           // what the surveys have been saying, and since when
  std::pair<size_t, Time> crashes_{0, kLongAgo};  // and since when it has been that many
  std::set<uint64_t> checked_;                    // communicators whose Report::unchecked has had its round
  struct Round {
    Time began{};
    uint64_t blame = 0;
    size_t lost = 0;
    bool for_a_death = false;
    Time read = kLongAgo;  // when the last whole pass over its dumps began
  } round_;
  Basis basis_ = Basis::Saved;  // of the report that is being made
  std::optional<Report> report_;
  uint64_t expected_ = 0;  // what the heartbeats alone blamed
  bool routine_ = false;
  bool drops_saved_ = false;
  bool wants_last_word_ = false;
  std::optional<Time> reported_;  // unless another process made the report
  Time rest_until_ = kLongAgo;    // after a round that came to nothing

  std::optional<std::pair<Time, Time>> abort_due_;  // first and last seen to be
  std::optional<AbortOrder> order_;
  size_t lost_at_abort_ = 0;  // ranks
};

}  // namespace hangtrace
