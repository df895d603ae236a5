// The one process in a job that compares ranks and prints.
#pragma once

#include <functional>
#include <set>

#include "shim/watchdog/actions.h"
#include "shim/watchdog/peers.h"

namespace hangtrace {

// Any process may survey; it reports only while it is the lowest rank that is running and heard.
class Reporter {
 public:
  // `save` saves this process's own dump for a round.
  Reporter(Exchange& exchange, Neighbours& neighbours, Actions& actions, Duration timeout,
           std::function<void(uint32_t)> save)
      : exchange_(exchange),
        actions_(actions),
        peers_(exchange, neighbours, timeout),
        timeout_(timeout),
        save_(std::move(save)) {}

  // The last reporter's notice, and when it last changed.
  void inherit(const Notice& notice, Clock::time_point changed);
  // Returns how long until the next survey.
  Duration survey(Snapshot own);
  // Tells the ranks that the end has come, if this process gave the order.
  void confirm_abort();
  // A last look from a process that is exiting, for a fault in a job that ended before the next survey.
  void survey_at_exit(Snapshot own);

  [[nodiscard]] const std::vector<ProcessId>& running_here() const noexcept { return peers_.running_here(); }
  [[nodiscard]] bool leads() const noexcept { return leads_; }
  [[nodiscard]] bool half_blind() const noexcept { return leads_ && notice_.half_blind; }
  [[nodiscard]] const Episode& episode() const noexcept { return notice_.episode; }
  [[nodiscard]] const std::vector<Sighting>& sightings() const noexcept { return peers_.sightings(); }

 private:
  bool take_office(const Report& now, const Snapshot& own);
  void resign();
  [[nodiscard]] bool deserves_a_report(const Report& now);
  void follow_episode(const Report& now);
  void say_recovered(const Report& now);
  void begin_collecting();
  void announce();
  void consider_aborting(bool hung);
  void reconsider_aborting(bool hung);
  void publish();

  Exchange& exchange_;
  Actions& actions_;
  Peers peers_;
  Duration timeout_;
  std::function<void(uint32_t)> save_;
  bool leads_ = false;
  size_t heard_ = 0;
  Notice notice_;
  std::optional<Notice> inherited_;
  std::vector<std::string> notice_names_;
  std::set<uint64_t> checked_;  // communicators whose Report::unchecked has had its round
  Clock::time_point collect_until_;
  std::optional<std::pair<Clock::time_point, Clock::time_point>> abort_due_;  // first and last seen to be
  std::optional<size_t> lost_at_abort_;               // ranks; set if this process gave the order
  std::optional<Clock::time_point> reported_;         // unless another process made the report
  Clock::time_point rest_until_;                      // after a round that came to nothing
  std::pair<uint64_t, Clock::time_point> suspicion_;  // what the surveys have been saying, and since when
};

}  // namespace hangtrace
