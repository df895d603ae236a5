// A background thread inside someone else's process.
#pragma once

#include <pthread.h>

#include <condition_variable>
#include <functional>
#include <mutex>

#include "dump/base/clock.h"

namespace hangtrace {

// Runs with all signals blocked. It must outlive its thread, which may be left running at exit.
class Worker {
 public:
  // `step` returns how long to rest before the next one; `last` runs when the worker is stopped. The
  // first exception from either gets a warning, and the next step starts afresh. Returns false if no thread
  // can be had.
  bool start(const char* name, std::function<Clock::duration()> step, std::function<void()> last = {});
  // Cuts the rest short.
  void wake() noexcept;
  // Joins the thread, or detaches it if it has not ended by `deadline`. Later calls do nothing.
  void stop(Clock::time_point deadline) noexcept;

 private:
  void run() noexcept;
  void complain(const char* problem) noexcept;

  const char* name_ = "";
  bool complained_ = false;
  std::function<Clock::duration()> step_;
  std::function<void()> last_;
  pthread_t thread_{};
  std::mutex mutex_;
  std::condition_variable changed_;
  bool running_ = false;
  bool woken_ = false;
  bool stopping_ = false;
  bool done_ = false;
};

}  // namespace hangtrace
