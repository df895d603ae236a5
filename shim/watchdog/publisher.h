// Puts this process's own dumps in the exchange.
#pragma once

#include <atomic>

#include "dump/base/clock.h"
#include "dump/exchange/exchange.h"
#include "shim/watchdog/pulse.h"

namespace hangtrace {

// For one thread, except `last_success`.
class Publisher {
 public:
  Publisher(Pulse& pulse, Exchange& exchange, Duration timeout)
      : pulse_(pulse), exchange_(exchange), timeout_(timeout) {}

  // Each of these returns whether the dump arrived.
  bool beat(Snapshot own);
  bool beat_in_full(std::vector<Sighting> sightings);
  bool save(uint32_t round, std::vector<Sighting> sightings);

  // No reporter will ask a process that is `alone` for its dump. So once it has made no call for most of the
  // timeout, its heartbeats carry its history and stacks, until it makes one.
  void watch_for_stillness(bool alone);
  void take_stacks_now();

  [[nodiscard]] bool arrives() const noexcept { return arrives_.value_or(false); }
  [[nodiscard]] uint32_t saved_round() const noexcept { return saved_round_; }
  [[nodiscard]] Clock::time_point last_success() const noexcept { return last_success_; }

 private:
  Snapshot with_stacks();
  void forget_stacks_after_a_call();

  Pulse& pulse_;
  Exchange& exchange_;
  Duration timeout_;
  std::optional<bool> arrives_;  // the last heartbeat did
  std::atomic<Clock::time_point> last_success_{Clock::now()};
  uint32_t saved_round_ = 0;
  uint64_t last_call_ = 0;
  Clock::time_point still_since_ = Clock::now();
  std::optional<Snapshot> still_;  // with stacks, since the last call
};

}  // namespace hangtrace
