// Threads to look at, and a way to look.
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <functional>
#include <thread>

#include "dump/base/files.h"
#include "shim/stacks/tasks.h"
#include "shim/stacks/threads.h"

namespace hangtrace {

using namespace std::chrono_literals;
using Names = std::vector<std::string>;

// A thread that runs `body` with a descriptor that has nothing to read until the reader is destroyed.
class Reader {
 public:
  explicit Reader(const std::function<void(int)>& body, const char* name = "reader") {
    int ends[2] = {-1, -1};
    EXPECT_EQ(pipe(ends), 0);
    input_ = Descriptor(ends[0]);
    output_ = Descriptor(ends[1]);
    thread_ = std::jthread([this, body, name] {
      pthread_setname_np(pthread_self(), name);
      id_ = gettid();
      body(input_.get());
    });
    for (int tries = 0; tries < 5000 && !asleep(); ++tries) std::this_thread::sleep_for(1ms);
  }
  ~Reader() { output_ = Descriptor(); }

  uint32_t id() const { return id_; }

 private:
  bool asleep() const { return read_task_status(id_).value_or(TaskStatus()).state == 'S'; }

  std::atomic<uint32_t> id_ = 0;
  Descriptor input_;
  Descriptor output_;
  std::jthread thread_;
};

// The caller is the main thread, which is thus left out: `driver` alone decides the activity.
inline Snapshot look(uint32_t driver = 0, Duration window = 20ms) {
  prepare_for_stacks();
  Snapshot snapshot;
  snapshot.memberships.push_back({.thread = driver});
  add_threads(snapshot, window);
  return snapshot;
}

// One with id 0 if it is not there.
inline Thread thread_in(const Snapshot& snapshot, uint32_t id) {
  const auto found = std::ranges::find(snapshot.detail->threads, id, &Thread::id);
  return found != snapshot.detail->threads.end() ? *found : Thread();
}

inline Names subjects_in(const Thread& thread) {
  Names names;
  for (const Frame& frame : thread.stack.native)
    if (frame.function.starts_with("subject_")) names.push_back(frame.function);
  return names;
}

}  // namespace hangtrace
