#include "tools/inspector/printed/torch_attempts.h"

#include <map>

namespace hangtrace::printed {
namespace {

using namespace std::chrono_literals;

constexpr Duration kOneEnding = 5s;    // between a rank's last line and its exit
constexpr Duration kOneRestart = 45s;  // torchrun kills what is left after 30 s
constexpr Duration kLongestSilence = 10min;

Attempt in_order(std::span<const std::deque<TorchEvent>> logs, Duration now) {
  Duration dated{};
  for (const std::deque<TorchEvent>& log : logs) {
    for (const TorchEvent& event : log) {
      if (event.moment.year != 0) dated = std::max(dated, event.moment.since_1970(now));
    }
  }
  // A log may go on for a while after the last line that has a year.
  const Duration latest = dated != Duration{} ? dated + std::chrono::days(180) : now;
  Attempt all;
  for (const std::deque<TorchEvent>& log : logs) {
    Duration last{};
    for (const TorchEvent& event : log) {
      if (event.moment.month != 0) last = event.moment.since_1970(latest);
      // It has no time to tell its run by, and its original has.
      if (!event.echo || event.moment.month != 0 || last == Duration{} || event.rank < 0)
        all.push_back({&event, last});
    }
  }
  std::ranges::stable_sort(all, {}, &TimedEvent::time);
  return all;
}

class Run {
 public:
  [[nodiscard]] bool is_over_before(const TimedEvent& next) const {
    const TorchEvent& event = *next.event;
    if (event.echo) return false;
    const bool is_timed = event.moment.month != 0 && last_ != Duration{};
    const auto ended = ended_.find(event.rank >= 0 ? event.rank : event.place);
    if (ended != ended_.end() && event.kind != TorchEvent::Kind::Failure) {
      const auto& [when, has_exited] = ended->second;
      if (event.kind == TorchEvent::Kind::Exit ? has_exited
          : is_timed                           ? has_exited && next.time > when + kOneEnding
                                               : event.kind == TorchEvent::Kind::Timeout)
        return true;
    }
    if (!is_timed) return false;
    const Duration began = next.time - event.waited;
    return began > last_ + kLongestSilence ||
           (event.kind == TorchEvent::Kind::Timeout && trouble_ && began > *trouble_) ||
           (failure_ && began > *failure_ + kOneRestart && next.time > last_ + kOneRestart);
  }

  void add(const TimedEvent& next) {
    using enum TorchEvent::Kind;
    const TorchEvent& event = *next.event;
    last_ = next.time;
    const bool is_timed = event.moment.month != 0;
    if (is_timed && !trouble_ && event.kind == Timeout) trouble_ = next.time;
    if (is_timed && !trouble_ && event.kind == Error) trouble_ = next.time + kOneEnding;
    if (is_timed && !failure_ && (event.kind == Failure || event.kind == Exit)) failure_ = next.time;
    if (event.kind == Exit) ended_[event.rank] = {next.time, true};
    // The watchdog quotes the failure as it takes the process down.
    if (event.echo && event.rank >= 0) ended_.try_emplace(event.rank, next.time, false);
  }

 private:
  Duration last_{};
  std::optional<Duration> trouble_;  // no call of this run that timed out began later
  std::optional<Duration> failure_;
  std::map<int32_t, std::pair<Duration, bool>> ended_;  // by rank: when, and whether torchrun has said so
};

}  // namespace

std::vector<Attempt> split_into_attempts(std::span<const std::deque<TorchEvent>> logs, Duration now) {
  std::vector<Attempt> attempts;
  Run run;
  for (const TimedEvent& next : in_order(logs, now)) {
    if (attempts.empty() || run.is_over_before(next)) {
      attempts.emplace_back();
      run = {};
    }
    run.add(next);
    attempts.back().push_back(next);
  }
  return attempts;
}

}  // namespace hangtrace::printed
