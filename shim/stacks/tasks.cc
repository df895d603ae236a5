#include "shim/stacks/tasks.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/syscall.h>

#include <charconv>
#include <cstdlib>
#include <ctime>

#include "dump/base/files.h"
#include "shim/stacks/memory.h"

namespace hangtrace {
namespace {

struct SystemCall {
  int64_t number;
  const char* name;
};

// Those in which a thread can sleep for long.
#define CALL(name) {SYS_##name, #name}
// clang-format off
constexpr SystemCall kSystemCalls[] = {
    CALL(accept), CALL(accept4), CALL(clock_nanosleep), CALL(clone), CALL(close), CALL(connect),
    CALL(epoll_pwait), CALL(faccessat), CALL(fallocate), CALL(fcntl), CALL(fdatasync), CALL(flock),
    CALL(fstat), CALL(fsync), CALL(ftruncate), CALL(futex), CALL(getdents64), CALL(getrandom),
    CALL(io_getevents), CALL(ioctl), CALL(lseek), CALL(madvise), CALL(mkdirat), CALL(mlock), CALL(mmap),
    CALL(mq_timedreceive), CALL(mq_timedsend), CALL(msgrcv), CALL(msgsnd), CALL(msync), CALL(munmap),
    CALL(nanosleep), CALL(newfstatat), CALL(openat), CALL(ppoll), CALL(pread64), CALL(preadv),
    CALL(pselect6), CALL(pwrite64), CALL(pwritev), CALL(read), CALL(readlinkat), CALL(readv),
    CALL(recvfrom), CALL(recvmmsg), CALL(recvmsg), CALL(renameat), CALL(restart_syscall),
    CALL(rt_sigsuspend), CALL(rt_sigtimedwait), CALL(sched_yield), CALL(semop), CALL(semtimedop),
    CALL(sendfile), CALL(sendmmsg), CALL(sendmsg), CALL(sendto), CALL(splice), CALL(statfs), CALL(statx),
    CALL(sync), CALL(unlinkat), CALL(wait4), CALL(waitid), CALL(write), CALL(writev),
    // Older headers lack these, whose numbers are the same on every architecture.
    {426, "io_uring_enter"}, {435, "clone3"}, {441, "epoll_pwait2"}, {449, "futex_waitv"},
#ifdef __x86_64__
    CALL(access), CALL(epoll_wait), CALL(lstat), CALL(mkdir), CALL(open), CALL(pause), CALL(poll),
    CALL(readlink), CALL(rename), CALL(select), CALL(stat), CALL(unlink), CALL(vfork),
#endif
};
// clang-format on
#undef CALL

std::string read_task_file(uint32_t id, const char* name) {
  return read_file(fmt::format("{}/task/{}/{}", Inspection::folder(), id, name), 4096).value_or("");
}

std::vector<uint32_t> numbers_in(const std::string& path) {
  std::vector<uint32_t> ids;
  const Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder) return ids;
  for (const std::string& name : list_folder(folder).value_or(std::vector<std::string>())) {
    uint32_t id = 0;
    if (std::from_chars(name.data(), name.data() + name.size(), id).ec == std::errc()) ids.push_back(id);
  }
  return ids;
}

}  // namespace

std::vector<uint32_t> list_tasks() { return numbers_in(Inspection::folder() + "/task"); }

std::vector<uint32_t> list_processes() { return numbers_in("/proc"); }

std::optional<TaskStatus> read_task_status(uint32_t id) {
  // "ID (NAME) STATE ...", where the name may hold any character.
  const std::string line = read_task_file(id, "stat");
  const size_t open = line.find('(');
  const size_t close = line.rfind(')');
  if (close == std::string::npos || open > close || close + 2 >= line.size()) return std::nullopt;
  return TaskStatus{line.substr(open + 1, close - open - 1), line[close + 2]};
}

std::optional<Duration> read_cpu_time(uint32_t id) noexcept {
  // The clock that pthread_getcpuclockid gives: the complement of the id, then "one thread" and "scheduler".
  const auto clock = static_cast<clockid_t>(~id << 3 | 4 | 2);
  timespec time{};
  if (clock_gettime(clock, &time) != 0) return std::nullopt;
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

uint64_t count_bytes_read(uint32_t id) {
  // "rchar: NUMBER" comes first.
  const std::string text = read_task_file(id, "io");
  return std::strtoull(text.c_str() + text.find(' ') + 1, nullptr, 10);
}

std::optional<RestingPlace> read_resting_place(uint32_t id) {
  // "running", or "NUMBER [ARGUMENTS...] SP PC".
  const std::string line = read_task_file(id, "syscall");
  std::vector<uint64_t> words;
  for (const char* at = line.c_str();;) {
    char* end = nullptr;
    const uint64_t word = std::strtoull(at, &end, 0);
    if (end == at) break;
    words.push_back(word);
    at = end;
  }
  if (words.size() < 3 || words.back() == 0) return std::nullopt;
  return RestingPlace{static_cast<int64_t>(words.front()), words[words.size() - 2], words.back()};
}

std::string system_call_name(int64_t number) {
  if (number < 0) return {};
  for (const SystemCall& call : kSystemCalls)
    if (call.number == number) return call.name;
  return fmt::format("syscall_{}", number);
}

}  // namespace hangtrace
