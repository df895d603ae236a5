#include "shim/watchdog/countdown.h"

#include <algorithm>
#include <utility>

namespace hangtrace {
namespace {

using namespace std::chrono_literals;

constexpr Duration kForTheLastDump = 400ms;
constexpr Duration kAfterProgress = 2s;
constexpr Duration kShortestRest = 50ms;

}  // namespace

void Countdown::start(Duration time) noexcept {
  const std::lock_guard lock(mutex_);
  if (wanted_) end_ = std::min(end_.value_or(Clock::time_point::max()), Clock::now() + time);
}

bool Countdown::call_off() noexcept {
  const std::lock_guard lock(mutex_);
  if (committed_ || !end_) return false;
  end_ = grace_until_ = moved_ = std::nullopt;
  progress_.reset();
  return true;
}

std::optional<Duration> Countdown::left() const noexcept {
  const std::lock_guard lock(mutex_);
  if (!end_) return std::nullopt;
  return std::max<Duration>(*end_ - Clock::now(), 0s);
}

Duration Countdown::longest_rest() const noexcept {
  return std::max((left().value_or(Duration::max()) - kForTheLastDump) / 4, kShortestRest);
}

bool Countdown::note_progress(uint64_t progress) noexcept {
  const std::lock_guard lock(mutex_);
  if (!end_ || std::exchange(progress_, progress).value_or(progress) == progress) return false;
  moved_ = Clock::now();
  return true;
}

bool Countdown::commit() noexcept {
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = Clock::now();
  if (!end_ || *end_ - now > kForTheLastDump) return false;
  if (!grace_until_) grace_until_ = moved_ ? *moved_ + kAfterProgress : now;
  return committed_ = now >= *grace_until_;
}

}  // namespace hangtrace
