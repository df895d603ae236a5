#include "shim/watchdog/worker.h"

#include <array>
#include <csignal>
#include <cstdio>
#include <utility>

#include "shim/base/output.h"

namespace hangtrace {

bool Worker::start(const char* name, std::function<Clock::duration()> step, std::function<void()> last) {
  name_ = name;
  step_ = std::move(step);
  last_ = std::move(last);
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  const auto entry = [](void* self) -> void* {
    static_cast<Worker*>(self)->run();
    return nullptr;
  };
  const std::lock_guard lock(mutex_);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  running_ = pthread_create(&thread_, nullptr, entry, this) == 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (running_) pthread_setname_np(thread_, name);
  return running_;
}

// Memory may be what ran out.
void Worker::complain(const char* problem) noexcept {
  if (std::exchange(complained_, true)) return;
  std::array<char, 256> text{};
  (void)std::snprintf(text.data(), text.size(),
                      "the thread %s failed (%.128s); a dump or a report may be late or lacking", name_,
                      problem);
  warn(text.data());
}

void Worker::run() noexcept {
  never_block_on_output();
  std::unique_lock lock(mutex_);
  for (bool last = false; !last;) {
    last = stopping_;
    woken_ = false;
    lock.unlock();
    Clock::duration rest = std::chrono::seconds(1);
    try {
      if (!last) rest = step_();
      if (last && last_) last_();
    } catch (const std::exception& error) {
      complain(error.what());
    } catch (...) {
      complain("an unknown exception");
    }
    lock.lock();
    changed_.wait_for(lock, rest, [&] { return woken_ || stopping_; });
  }
  done_ = true;
  changed_.notify_all();
}

void Worker::wake() noexcept {
  const std::lock_guard lock(mutex_);
  woken_ = true;
  changed_.notify_all();
}

void Worker::stop(Clock::time_point deadline) noexcept {
  std::unique_lock lock(mutex_);
  if (!std::exchange(running_, false)) return;
  stopping_ = true;
  changed_.notify_all();
  const bool done = changed_.wait_until(lock, deadline, [&] { return done_; });
  lock.unlock();
  if (done) {
    pthread_join(thread_, nullptr);
  } else {
    pthread_detach(thread_);
  }
}

}  // namespace hangtrace
