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
  // Returns whether there was one, and it was not too late.
  bool call_off() noexcept;
  [[nodiscard]] std::optional<Duration> left() const noexcept;
  // The longest that a thread may rest and still call it off in time.
  [[nodiscard]] Duration longest_rest() const noexcept;

  // Takes a number that changes whenever the process gets on with its work. Returns whether it has.
  bool note_progress(uint64_t progress) noexcept;
  // True if the time has come to save the last dump, and then there is no way back. A process that has just
  // made progress gets a grace, once, in which the reporter can hear of that.
  bool commit() noexcept;

 private:
  const bool wanted_;
  mutable std::mutex mutex_;
  std::optional<Clock::time_point> end_;
  std::optional<Clock::time_point> grace_until_;
  std::optional<uint64_t> progress_;
  std::optional<Clock::time_point> moved_;
  bool committed_ = false;
};

}  // namespace hangtrace
