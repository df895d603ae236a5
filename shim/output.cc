#include "shim/output.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <ctime>

#include "dump/format/files.h"
#include "dump/report/words.h"

namespace hangtrace {

void print(std::string_view text) noexcept {
  // Redirection clears this flag, so with it set the job has closed standard error and opened something else.
  const int flags = fcntl(STDERR_FILENO, F_GETFD);
  if (flags < 0 || (flags & FD_CLOEXEC) != 0) return;
  sigset_t raised_by_write;
  sigset_t blocked;
  sigset_t already_pending;
  sigemptyset(&raised_by_write);
  sigaddset(&raised_by_write, SIGPIPE);
  sigaddset(&raised_by_write, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &raised_by_write, &blocked);
  sigpending(&already_pending);
  if (!write_all(STDERR_FILENO, text) && sigismember(&already_pending, SIGPIPE) == 0) {
    const timespec no_wait{};
    sigtimedwait(&raised_by_write, nullptr, &no_wait);
  }
  pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
}

void warn(std::string_view text) noexcept try {
  print("hangtrace: warning: " + printable(text) + "\n");
} catch (const std::bad_alloc&) {
  print("hangtrace: warning: out of memory\n");
}

}  // namespace hangtrace
