// The program is the job's grandchild. Between the two stands the supervisor, a process that shares the job's
// memory, so that nothing is copied, and has no exit signal, so that the job's SIGCHLD and wait() know
// nothing of it. The program cannot be that child itself, because exec restores the exit signal.
//
// The supervisor, and the program until exec, run on the thread-local storage of the calling thread. So they
// take no lock, allocate nothing and make bare system calls, and only one of the three at a time makes a call
// that can fail and set errno. Neither uses vfork: a thread that waits in it cannot be stopped, which would
// hang a hook that attaches a debugger to the job.
#include "shim/watchdog/supervisor.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <csignal>
#include <cstring>
#include <memory>
#include <optional>

#include "shim/base/standard_error.h"

// glibc's other name for clone. In a job that has ThreadSanitizer, the usual one is taken for fork, and
// aborts.
extern "C" int __clone(int (*start)(void*), void* stack, int flags, void* argument, ...);

namespace hangtrace {
namespace {

using namespace std::chrono_literals;
using Kind = Outcome::Kind;

constexpr Clock::duration kGrace = 1s;
constexpr uint64_t kNoSignals = 0;
constexpr uint64_t kAllSignals = ~uint64_t{0};
// Older C libraries lack these two.
constexpr long kCloseRange = 436;
constexpr unsigned kUnshareFirst = 2;

struct alignas(16) CallStack {
  char bytes[64 << 10];
  void* top() { return std::end(bytes); }
};

// What the three processes share.
struct Shared {
  Invocation invocation;
  Clock::time_point deadline = Clock::now() + invocation.limit;
  pid_t job = getpid();
  bool has_close_range = syscall(kCloseRange, ~0U, ~0U, 0) == 0;
  bool shares_output = has_standard_error();
  std::atomic<int> exec_error{0};
  std::atomic<bool> in_use{false};  // by a program that has not got as far as exec
  Outcome outcome;
  CallStack supervisor_stack;
  CallStack program_stack;
};

template <class... Arguments>
int call(long number, Arguments... arguments) {
  return static_cast<int>(syscall(number, arguments...));
}

void set_blocked(const uint64_t& signals) {
  call(SYS_rt_sigprocmask, SIG_SETMASK, &signals, nullptr, sizeof signals);
}

// The timer outlasts exec.
void set_alarm(Clock::time_point when) {
  const int64_t wait = std::max<int64_t>((when - Clock::now()) / 1us, 1);
  const itimerval timer{.it_value = {wait / 1'000'000, wait % 1'000'000}};
  call(SYS_setitimer, ITIMER_REAL, &timer, nullptr);
}

// For kernels before 5.9. The limit on descriptors may be a billion, so they are listed.
bool close_listed_descriptors() {
  const int folder = call(SYS_openat, AT_FDCWD, "/proc/self/fd", O_RDONLY | O_DIRECTORY);
  if (folder < 0) return false;
  alignas(dirent64) char entries[4096];
  for (int size = 0; (size = call(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
    for (int at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(entries + at);
      int number = 0;
      std::from_chars(entry->d_name, entry->d_name + std::strlen(entry->d_name), number);
      if (number > STDERR_FILENO && number != folder) call(SYS_close, number);
      at += entry->d_reclen;
    }
  }
  return call(SYS_close, folder) == 0;
}

// Leaves the input as 0, the job's standard error as 1 and 2, and nothing else.
bool arrange_descriptors(const Shared& shared) {
  // Unsharing never copies the job's other descriptors, so it cannot block in closing one on a hung mount.
  if (shared.has_close_range && call(kCloseRange, 3, ~0U, kUnshareFirst) != 0) return false;
  call(SYS_close, STDIN_FILENO);
  call(SYS_close, STDOUT_FILENO);
  if (!shared.has_close_range && !close_listed_descriptors()) return false;

  if (call(SYS_memfd_create, "hangtrace-report", 0) != STDIN_FILENO) return false;
  const std::string_view input = shared.invocation.input;
  for (size_t done = 0; done < input.size();) {
    const int written = call(SYS_pwrite64, STDIN_FILENO, input.data() + done, input.size() - done, done);
    if (written <= 0) return false;
    done += static_cast<size_t>(written);
  }
  if (shared.shares_output) return call(SYS_dup, STDERR_FILENO) == STDOUT_FILENO;
  return call(SYS_openat, AT_FDCWD, "/dev/null", O_WRONLY) == STDOUT_FILENO &&
         call(SYS_dup3, STDOUT_FILENO, STDERR_FILENO, 0) == STDERR_FILENO;
}

int become_program(void* argument) {
  Shared& shared = *static_cast<Shared*>(argument);
  call(SYS_setsid);
  // In case the supervisor is killed.
  set_alarm(shared.deadline + kGrace);
  set_blocked(kNoSignals);
  int error = ENOENT;
  for (const std::string& path : shared.invocation.paths) {
    call(SYS_execve, path.c_str(), shared.invocation.arguments, shared.invocation.environment);
    if (errno == ENOENT || errno == ENOTDIR) continue;
    error = errno;
    if (error != EACCES) break;
  }
  shared.exec_error = error;
  return 127;
}

class Supervisor {
 public:
  explicit Supervisor(Shared& shared) : shared_(shared) {}

  Outcome run() {
    if (!leave_the_job() || !start_program()) return {Kind::NotStarted, errno};
    const bool in_time = wait_for_group(shared_.deadline);
    if (!in_time) {
      call(SYS_kill, -program_, SIGKILL);
      if (!status_) call(SYS_kill, program_, SIGKILL);
      wait_for_group(Clock::now() + kGrace);
    }
    if (shared_.exec_error != 0) return {Kind::NotStarted, shared_.exec_error};
    if (!in_time || !status_) return {Kind::Overran};
    return WIFEXITED(*status_) ? Outcome{Kind::Exited, WEXITSTATUS(*status_)}
                               : Outcome{Kind::Signalled, WTERMSIG(*status_)};
  }

 private:
  bool leave_the_job() {
    set_blocked(kAllSignals);
    call(SYS_setsid);
    call(SYS_prctl, PR_SET_NAME, "hangtrace-hook");
    // A job that is process 1 of its container would otherwise inherit the program's orphans.
    call(SYS_prctl, PR_SET_CHILD_SUBREAPER, 1L);
    constexpr uint64_t kDefaultAction[4] = {};
    for (int number = 1; number < NSIG; ++number)
      call(SYS_rt_sigaction, number, kDefaultAction, nullptr, sizeof kAllSignals);
    call(SYS_prctl, PR_SET_PDEATHSIG, long{SIGKILL});
    if (!arrange_descriptors(shared_)) return false;
    // From here on the job's end only wakes the supervisor.
    call(SYS_prctl, PR_SET_PDEATHSIG, long{SIGCHLD});
    signals_ = call(SYS_signalfd4, -1, &kAllSignals, sizeof kAllSignals, SFD_CLOEXEC);
    return signals_ >= 0;
  }

  bool start_program() {
    int ends[2];
    if (call(SYS_pipe2, ends, O_CLOEXEC) != 0) return false;
    shared_.in_use = true;
    program_ = __clone(become_program, shared_.program_stack.top(), CLONE_VM | SIGCHLD, &shared_);
    if (program_ < 0) {
      shared_.in_use = false;
      return false;
    }
    starting_ = ends[0];
    // Whoever reads the job's standard error must not wait for the supervisor to close it.
    for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, ends[1]})
      call(SYS_close, descriptor);
    return true;
  }

  // Returns whether the group has ended.
  bool wait_for_group(Clock::time_point deadline) {
    while (!reap()) {
      if (call(SYS_getppid) != shared_.job) {
        if (starting_ < 0) hand_over(deadline);
        deadline = std::min(deadline, Clock::now() + kGrace);
      }
      const int64_t left = (deadline - Clock::now()) / 1ns;
      if (left <= 0) return false;
      timespec wait{left / 1'000'000'000, left % 1'000'000'000};
      pollfd events[] = {{signals_, POLLIN}, {starting_, POLLIN}};
      call(SYS_ppoll, events, std::size(events), &wait, nullptr, sizeof kAllSignals);
      signalfd_siginfo taken[8];
      if (events[0].revents != 0) call(SYS_read, signals_, taken, sizeof taken);
      if (events[1].revents != 0) note_start();
    }
    return true;
  }

  void note_start() {
    if (starting_ >= 0) call(SYS_close, starting_);
    starting_ = -1;
    shared_.in_use = false;
    if (shared_.exec_error == 0) *shared_.invocation.started = true;
  }

  // Returns whether nothing is left of the program's group.
  bool reap() {
    int status = 0;
    if (!status_) {
      if (call(SYS_wait4, program_, &status, WNOHANG, nullptr) != program_) return false;
      status_ = status;
      note_start();
    }
    int found = 0;
    while ((found = call(SYS_wait4, -program_, &status, WNOHANG, nullptr)) > 0) continue;
    return found < 0;
  }

  // The job has gone, and its memory, GPU mappings and the lock on its live file last as long as the
  // supervisor does. So the supervisor becomes `sleep`, holding both ends of a pipe that has the kernel kill
  // the program's group when either is closed. Where there is no `sleep`, the program's own alarm has to do.
  [[noreturn]] void hand_over(Clock::time_point deadline) const {
    int ends[2];
    if (call(SYS_pipe2, ends, 0) == 0) {
      for (const int end : ends) {
        call(SYS_fcntl, end, F_SETOWN, -program_);
        call(SYS_fcntl, end, F_SETSIG, SIGKILL);
        call(SYS_fcntl, end, F_SETFL, O_ASYNC);
      }
      set_alarm(deadline);
      set_blocked(kNoSignals);
      const char* const arguments[] = {"sleep", "86400", nullptr};
      const char* const environment[] = {nullptr};
      for (const char* path : {"/bin/sleep", "/usr/bin/sleep"})
        call(SYS_execve, path, arguments, environment);
      for (const int end : ends) call(SYS_fcntl, end, F_SETFL, 0);
    }
    for (;;) call(SYS_exit, 0);
  }

  Shared& shared_;
  pid_t program_ = -1;
  int signals_ = -1;
  int starting_ = -1;  // a pipe that ends at the program's exec
  std::optional<int> status_;
};

int become_supervisor(void* argument) {
  Shared& shared = *static_cast<Shared*>(argument);
  shared.outcome = Supervisor(shared).run();
  return 0;
}

}  // namespace

Outcome supervise(const Invocation& invocation) noexcept {
  std::unique_ptr<Shared> shared(new (std::nothrow) Shared{invocation});
  if (!shared) return {Kind::NotStarted, ENOMEM};
  const pid_t supervisor = __clone(become_supervisor, shared->supervisor_stack.top(),
                                   CLONE_VM | (shared->has_close_range ? CLONE_FILES : 0), shared.get());
  if (supervisor < 0) return {Kind::NotStarted, errno};
  while (call(SYS_wait4, supervisor, nullptr, __WCLONE, nullptr) < 0 && errno == EINTR) continue;
  // A program that is stuck in exec still runs on its stack, which therefore cannot be freed.
  return shared->in_use ? shared.release()->outcome : shared->outcome;
}

}  // namespace hangtrace
