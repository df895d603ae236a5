#include "shim/watchdog/life.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <thread>

#include "shim/base/process_status.h"

namespace hangtrace {
namespace {

using namespace std::chrono_literals;

// Before Linux 5.17 the status shows only once the main thread has begun to exit too.
constexpr int kLooksAtTheStatus = 50;

}  // namespace

void begin_life(live::Mailbox& own) noexcept try {
  pthread_mutexattr_t robust;
  pthread_mutexattr_init(&robust);
  pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
  if (pthread_mutex_init(&own.life, &robust) != 0 || pthread_mutex_lock(&own.life) != 0) return;
  own.ready.set(1);
  own.birth.set(ProcessStatus("self").start_ticks);
} catch (const std::bad_alloc&) {
  // How it dies is then not known.
}

// A waiter never takes the mutex: it would then be in its own list of robust ones, under a thread id that
// means nothing in another pid namespace.
void wait_for_end(live::Mailbox& other, Duration patience) noexcept {
  const uint32_t seen = other.futex().fetch_or(FUTEX_WAITERS) | FUTEX_WAITERS;
  const timespec time{patience / 1s, (patience % 1s).count()};
  if (!other.has_ended()) syscall(SYS_futex, &other.life, FUTEX_WAIT, seen, &time);
  // The kernel wakes only one.
  if (other.has_ended()) stop_waiting_for(other);
}

void stop_waiting_for(live::Mailbox& other) noexcept { syscall(SYS_futex, &other.life, FUTEX_WAKE, INT_MAX); }

uint64_t read_wait_status(uint32_t pid, const live::Mailbox& other) {
  for (int look = 0; look < kLooksAtTheStatus; ++look) {
    const ProcessStatus status(std::to_string(pid));
    if (status.start_ticks == 0 || status.start_ticks != other.birth.get()) break;
    if (status.wait_status != 0) return status.wait_status;
    std::this_thread::sleep_for(200us);
  }
  return 0;
}

}  // namespace hangtrace
