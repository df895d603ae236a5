#pragma once

#include <sys/random.h>
#include <unistd.h>

#include "dump/base/clock.h"

namespace hangtrace {

// Never 0, and never blocks. The time and the pid keep it distinct where the kernel gives no bytes.
inline uint64_t random_id() noexcept {
  uint64_t id = now_ns() ^ static_cast<uint64_t>(getpid()) << 40;
  [[maybe_unused]] const ssize_t filled = getrandom(&id, sizeof id, GRND_NONBLOCK);
  return id | 1;
}

}  // namespace hangtrace
