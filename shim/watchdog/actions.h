// What the user has asked for beyond a report: HANGTRACE_HOOK and HANGTRACE_ON_HANG.
#pragma once

#include <deque>
#include <optional>

#include "dump/analysis/report.h"
#include "dump/protocol/countdown.h"
#include "dump/settings.h"
#include "shim/watchdog/hook.h"
#include "shim/watchdog/worker.h"

namespace hangtrace {

// Thread-safe, and only `stop` blocks. Hooks run one after another on a thread of their own.
class Actions {
 public:
  explicit Actions(const Settings& settings);

  // Returns false if a thread is needed and none can be had.
  bool start();
  // Waits until `deadline` for the hooks to have started, and leaves them running.
  void stop(Clock::time_point deadline) noexcept;

  void run_hook(const Report& report);

  // Whether the user wants it, and no hook is at work: the end of the job may take the hook with it.
  [[nodiscard]] bool may_abort() const noexcept { return wants_abort_ && unfinished_hooks_ == 0; }
  [[nodiscard]] bool aborts_any() const noexcept { return aborts_any_; }
  // Does nothing unless the user wants an abort.
  void obey(const std::optional<AbortOrder>& order) noexcept;
  // Returns whether the time has come to end the process.
  bool count_down(uint64_t progress) noexcept;
  [[nodiscard]] Countdown countdown() const noexcept;
  [[nodiscard]] std::optional<Duration> time_left() const noexcept;

 private:
  void run_next_hook();

  const bool wants_abort_;
  const bool aborts_any_;
  std::optional<Hook> hook_;
  Worker worker_;
  mutable std::mutex mutex_;
  Countdown countdown_;
  std::deque<std::string> inputs_;
  std::atomic<bool> has_thread_{false};
  std::atomic<bool> started_{true};  // the hook that was last taken from the queue
  std::atomic<size_t> unfinished_hooks_{0};
};

}  // namespace hangtrace
