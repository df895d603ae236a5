#include "shim/watchdog/countdown.h"

#include <algorithm>

namespace hangtrace {
namespace {

using namespace std::chrono_literals;

constexpr Duration kForTheLastDump = 400ms;
constexpr Duration kForTheDecision = 2s;
constexpr Duration kShortestRest = 50ms;

}  // namespace

void Countdown::start(Duration time) noexcept {
  const std::lock_guard lock(mutex_);
  if (wanted_) end_ = std::min(end_.value_or(Clock::time_point::max()), Clock::now() + time);
}

void Countdown::call_off() noexcept {
  const std::lock_guard lock(mutex_);
  if (!committed_) end_.reset();
}

std::optional<Duration> Countdown::left() const noexcept {
  const std::lock_guard lock(mutex_);
  if (!end_) return std::nullopt;
  return std::max<Duration>(*end_ - Clock::now(), 0s);
}

Duration Countdown::left_for_others() const noexcept {
  const Duration own = left().value_or(0s);
  const std::lock_guard lock(mutex_);
  return committed_ ? own : own + kForTheDecision;
}

Duration Countdown::longest_rest() const noexcept {
  return std::max((left().value_or(Duration::max()) - kForTheDecision - kForTheLastDump) / 4, kShortestRest);
}

bool Countdown::commit() noexcept {
  const std::lock_guard lock(mutex_);
  return committed_ = end_ && *end_ - Clock::now() <= kForTheLastDump;
}

}  // namespace hangtrace
