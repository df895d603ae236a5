#include "shim/watchdog/watchdog.h"

#include "dump/analysis/limits.h"
#include "shim/output.h"
#include "shim/stacks/threads.h"

namespace hangtrace {

using namespace std::chrono_literals;

Watchdog::Watchdog(const Storage& storage, device::Devices& devices, const Settings& settings)
    : storage_(storage),
      devices_(devices),
      settings_(settings),
      pulse_(storage.view()),
      liaison_(pulse_, settings),
      speaker_(pulse_, settings.timeout) {}

void Watchdog::start() {
  prepare_for_stacks();
  const auto poll = [this] {
    poll_events();
    return pulse_period(settings_.timeout);
  };
  const auto last_dump = [this] {
    if (liaison_.finish()) storage_.remove_file();
  };
  const bool started = pulse_worker_.start("hangtrace-pulse", [this] { return keep_pulse(); }) &&
                       exchange_worker_.start(
                           "hangtrace-peers", [this] { return liaison_.step(); }, last_dump) &&
                       (settings_.marks == Marks::Off ||
                        event_worker_.start("hangtrace-gpu", poll, [this] { poll_events(); }));
  if (!started) warn("cannot start a thread; this rank is recorded, but may not be compared with the others");
}

void Watchdog::wake() noexcept {
  liaison_.hurry();
  exchange_worker_.wake();
}

void Watchdog::flush() {
  if (storage_.view().header().exited.get() == 0)
    liaison_.flush(Clock::now() + 250ms, [this] { exchange_worker_.wake(); });
}

void Watchdog::poll_events() noexcept {
  const uint64_t began = now_ns();
  devices_.poll();
  storage_.view().header().polled.set(began);
}

Duration Watchdog::keep_pulse() {
  pulse_.beat();
  if (!std::exchange(swept_, true)) sweep_leftovers();
  speaker_.step(liaison_.contact());
  return pulse_period(settings_.timeout);
}

void Watchdog::begin_exit(int status) noexcept {
  exit_status_ = status;
  event_worker_.stop(Clock::now() + 250ms);
  devices_.retire();
}

void Watchdog::finish_exit() noexcept {
  storage_.view().header().exited.set(uint64_t{1} << 32 | static_cast<uint8_t>(exit_status_.load()));
  const Clock::time_point deadline = Clock::now() + 2s;
  exchange_worker_.stop(deadline);
  pulse_worker_.stop(std::max(deadline, Clock::now() + 100ms));
}

}  // namespace hangtrace
