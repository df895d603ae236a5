// Steps that do to a process what a library inside it may not expect.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <thread>
#include <vector>

#include "tests/jobs/kit.h"
#include "tests/sim/controls.h"

namespace hangtrace::jobs {
namespace {

// The child makes wrapped calls, and runs the exit handlers. Returns its number of threads.
int fork_and_wait() {
  const pid_t child = fork();
  if (child == 0) {
    // The simulation would write its tally under a lock that another thread held.
    unsetenv("SIM_CALLS_FILE");
    const bool works = dlsym(RTLD_DEFAULT, "ncclAllReduce") != nullptr && ncclGroupStart() == ncclSuccess &&
                       ncclGroupEnd() == ncclSuccess;
    const auto threads = std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
    std::exit(works ? static_cast<int>(threads) : 100);
  }
  int status = 0;
  return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

void fork_on_two_threads() {
  std::atomic<int> threads = 0;
  const auto repeat = [&] {
    for (int round = 0; round < 20; ++round) threads += fork_and_wait();
  };
  repeat();
  std::thread(repeat).join();
  say("the children had " + std::to_string(threads) + " threads");
}

void fork_during_calls(const Rank& self) {
  const std::jthread caller([&] {
    for (int step = 0; step < 5000; ++step) self.all_reduce();
  });
  fork_on_two_threads();
}

// Rank 0's other thread stays inside ncclCommInitRank until it has done.
void fork_during_a_creation(const Rank& self) {
  if (self.rank != 0) (void)fetch_id("forked");
  const std::jthread joiner([&] { (void)Rank::alone().join("late"); });
  if (self.rank != 0) return;
  (void)fetch_id("late");
  fork_on_two_threads();
  publish_id("forked", {});
}

void finish_work(const Rank& self) {
  self.all_reduce();
  self.say_result("at exit");
  check(ncclCommDestroy(self.comm));
}

// It is made before main, and so destroyed after every handler that the job's calls have registered.
struct Last {
  std::function<void()> work;
  ~Last() {
    if (work) work();
  }
} last;

void register_handler(const Rank& self) {
  static Rank kept;
  kept = self;
  std::atexit([] { finish_work(kept); });
}

// CUDA registers a handler while a communicator is made, and no driver call may follow that handler.
void join_in_a_group(const Rank& self) {
  ncclUniqueId id;
  ncclComm_t comm = nullptr;
  check(ncclGetUniqueId(&id));
  check(ncclGroupStart());
  check(ncclCommInitRank(&comm, 1, id, 0));
  std::atexit([] {
    const uint64_t before = sim_driver_calls(nullptr);
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    say(std::to_string(sim_driver_calls(nullptr) - before) + " driver calls after CUDA's handler");
  });
  check(ncclGroupEnd());
  check(ncclAllReduce(self.input, self.output, kCount, ncclFloat32, ncclSum, comm, self.stream));
}

int open_data(int flags) {
  const std::string path = option("DIR") + "/data" + std::getenv("RANK");
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | flags, 0600);
  check(write(file, "data\n", 5) == 5 ? 0 : errno);
  return file;
}

// Any other thread may have a free number for a moment, so only one that stays taken is given up on.
void open_as(Text number) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  int file = open_data(0);
  while (file != std::stoi(number) && std::chrono::steady_clock::now() < deadline) {
    close(file);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    file = open_data(0);
  }
  say("opened " + std::to_string(file));
}

void use_every_descriptor(Text place) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = 32;
  check(setrlimit(RLIMIT_NOFILE, &limit));
  std::vector<int> taken;
  for (int copy = 0; (copy = dup(STDIN_FILENO)) >= 0;) taken.push_back(copy);
  wait_at(place);
  for (const int copy : taken) close(copy);
}

void check_that_errno_is_kept(const Rank& self) {
  errno = EDOM;
  check(ncclGroupStart());
  self.all_reduce();
  say("errno " + std::to_string(errno));
  check(ncclGroupEnd());
}

}  // namespace

Steps process_steps(const Rank& self) {
  return {
      {"fail", [](Text) { std::exit(1); }},
      {"vanish", [](Text status) { _exit(status.empty() ? 0 : std::stoi(status)); }},
      {"exec",
       [](Text) {
         execlp("sh", "sh", "-c", "grep '^Sig[PBI]' /proc/self/status; ls /proc/$$/fd; exit 5", nullptr);
       }},
      {"fork", [](Text) { fork_on_two_threads(); }},
      {"fork_during_calls", [&](Text) { fork_during_calls(self); }},
      {"fork_during_a_creation", [&](Text) { fork_during_a_creation(self); }},
      {"join_in_a_group", [&](Text) { join_in_a_group(self); }},
      {"in_a_handler", [&](Text) { register_handler(self); }},
      {"in_a_destructor", [&](Text) { last.work = [self] { finish_work(self); }; }},
      {"all_in_a_destructor", [&](Text) { last.work = [self] { finish_work(self.join()); }; }},
      {"close", [](Text descriptor) { close(std::stoi(descriptor)); }},
      {"open_as", open_as},
      {"redirect", [](Text) { dup2(open_data(O_APPEND), STDERR_FILENO); }},
      {"use_every_descriptor", use_every_descriptor},
      {"errno", [&](Text) { check_that_errno_is_kept(self); }},
  };
}

}  // namespace hangtrace::jobs
