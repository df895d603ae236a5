// The time until HANGTRACE_ON_HANG=abort ends this process. It can be called off until the last moment.
#pragma once

#include <mutex>
#include <optional>

#include "dump/base/clock.h"

namespace hangtrace {

// EX_TEMPFAIL of sysexits.h: the job may work if it is started again.
constexpr int kAbortStatus = 75;

// Thread-safe, and never blocks.
class Countdown {
 public:
  explicit Countdown(bool wanted) : wanted_(wanted) {}

  [[nodiscard]] bool wanted() const noexcept { return wanted_; }
  // Does nothing unless the user wants it. The earliest end wins.
  void start(Duration time) noexcept;
  // Does nothing if it is too late.
  void call_off() noexcept;
  [[nodiscard]] std::optional<Duration> left() const noexcept;
  // What to tell the other ranks. Until this process commits it is later than its own end, so that they end
  // when it has decided, or if it is not heard again, and a job is ended whole or not at all.
  [[nodiscard]] Duration left_for_others() const noexcept;
  // The longest that a thread may rest and still call it off in time.
  [[nodiscard]] Duration longest_rest() const noexcept;

  // True if the time has come to save the last dump, and then there is no way back.
  bool commit() noexcept;

 private:
  const bool wanted_;
  mutable std::mutex mutex_;
  std::optional<Clock::time_point> end_;
  bool committed_ = false;
};

}  // namespace hangtrace
