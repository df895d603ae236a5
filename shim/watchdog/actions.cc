#include "shim/watchdog/actions.h"

#include <unistd.h>

#include <thread>

#include "dump/report/json.h"

namespace hangtrace {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxWaitingHooks = 16;

}  // namespace

Actions::Actions(const Settings& settings)
    : wants_abort_(settings.abort_on_hang), aborts_any_(settings.abort_any), countdown_(settings.timeout) {
  if (!settings.hook.empty()) hook_.emplace(settings.hook, settings.hook_timeout, environ);
}

bool Actions::start() {
  const auto step = [this]() -> Clock::duration {
    run_next_hook();
    return unfinished_hooks_ > 0 ? 0h : 1h;
  };
  has_thread_ = hook_ && worker_.start("hangtrace-hook", step);
  return has_thread_ || !hook_;
}

void Actions::obey(const std::optional<AbortOrder>& order) noexcept {
  const std::lock_guard lock(mutex_);
  if (wants_abort_) countdown_.obey(order, time_now());
}

bool Actions::count_down(uint64_t progress) noexcept {
  const std::lock_guard lock(mutex_);
  countdown_.note_progress(progress, time_now());
  return countdown_.commit(time_now());
}

Countdown Actions::countdown() const noexcept {
  const std::lock_guard lock(mutex_);
  return countdown_;
}

std::optional<Duration> Actions::time_left() const noexcept {
  const std::optional<AbortOrder> order = countdown().order();
  return order ? std::optional(std::max(order->end - time_now(), Duration{})) : std::nullopt;
}

void Actions::run_hook(const Report& report) {
  if (!has_thread_) return;
  std::string input = json_report(report, std::span(&report, 1), {});
  {
    const std::lock_guard lock(mutex_);
    inputs_.push_back(std::move(input));
    if (inputs_.size() > kMaxWaitingHooks) {
      inputs_.pop_front();
    } else {
      ++unfinished_hooks_;
    }
  }
  worker_.wake();
}

void Actions::run_next_hook() {
  std::unique_lock lock(mutex_);
  if (inputs_.empty() || !hook_) return;
  const std::string input = std::move(inputs_.front());
  inputs_.pop_front();
  started_ = false;
  lock.unlock();
  hook_->run(input, started_);
  --unfinished_hooks_;
}

void Actions::stop(Clock::time_point deadline) noexcept {
  const auto all_started = [this] {
    const std::lock_guard lock(mutex_);
    return inputs_.empty() && started_;
  };
  while (!all_started() && Clock::now() < deadline) std::this_thread::sleep_for(1ms);
  worker_.stop(unfinished_hooks_ > 0 ? Clock::now() : deadline);
}

}  // namespace hangtrace
