// Takes this process's stacks, which no other can, on a thread of its own.
#pragma once

#include "dump/live/file.h"
#include "dump/protocol/step.h"
#include "shim/watchdog/health.h"

namespace hangtrace {

// It keeps the dump beside the live file, where the spokesman finds it and a kill does not lose it.
// Thread-safe.
class Saver {
 public:
  Saver(live::View view, Health& health) : view_(view), health_(health) {}

  // `done` is called after each dump. Returns false if no thread can be had.
  bool start(std::function<void()> done);
  void stop(Clock::time_point deadline) noexcept { worker_.stop(deadline); }

  // Not while one is under way. The node's `processes` share the room in one file. The caller reads the
  // history, so that it takes no room in a second thread's heap.
  void begin(const Save& order, Snapshot snapshot, size_t processes);
  void wait();
  // Tells only once how one has ended.
  Saving take_state();
  [[nodiscard]] std::optional<Snapshot> last() const;

 private:
  struct Task {
    Save order;
    Snapshot snapshot;
    size_t processes = 1;
  };

  Saving save(Task task);

  live::View view_;
  Health& health_;
  Worker worker_;

  mutable std::mutex mutex_;
  std::condition_variable ended_;
  Saving state_ = Saving::No;
  std::optional<Task> task_;
  std::optional<Snapshot> last_;
};

}  // namespace hangtrace
