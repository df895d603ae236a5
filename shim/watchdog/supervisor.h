// Runs a program from inside someone else's process, which notices nothing of it.
#pragma once

#include <atomic>
#include <span>
#include <string>
#include <string_view>

#include "dump/base/clock.h"

namespace hangtrace {

struct Invocation {
  std::span<const std::string> paths;  // the first that exists is run
  const char* const* arguments = nullptr;
  const char* const* environment = nullptr;
  std::string_view input;
  Clock::duration limit{};
  std::atomic<bool>* started = nullptr;  // set once the program no longer depends on this process
};

struct Outcome {
  enum class Kind : uint8_t {
    Lost,        // the supervisor was killed
    NotStarted,  // `number` is an errno
    Exited,      // `number` is the status
    Signalled,   // `number` is the signal
    Overran,     // it, or something that it started, was killed at the limit
  };
  Kind kind = Kind::Lost;
  int number = 0;
};

// Blocks until the program and its process group have ended, and at most a second beyond the limit. The
// caller must have all signals blocked.
Outcome supervise(const Invocation& invocation) noexcept;

}  // namespace hangtrace
