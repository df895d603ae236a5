#include "shim/watchdog/hook.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <functional>
#include <thread>

#include "dump/base/clock.h"
#include "dump/live/file.h"
#include "tests/unit/scratch.h"

namespace hangtrace {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

constexpr Duration kPatience = 30s;  // only a failing test waits this long

bool eventually(const std::function<bool()>& condition) {
  const Clock::time_point deadline = Clock::now() + kPatience;
  while (!condition()) {
    if (Clock::now() > deadline) return false;
    std::this_thread::sleep_for(5ms);
  }
  return true;
}

// The state letter of a process, or 0 if there is none.
char state_of(const std::string& pid) {
  const std::string status = read_file("/proc/" + pid + "/stat", 4096).value_or("");
  return status.empty() ? '\0' : status[status.rfind(')') + 2];
}

bool is_running(const std::string& pid) { return state_of(pid) != '\0' && state_of(pid) != 'Z'; }

// Each test's job is a process of its own, which works in the scratch folder and has "stderr" there.
class HookTest : public testing::Test {
 protected:
  void write_hook(const std::string& body, const std::string& first_line = "#!/bin/sh\n") const {
    std::ofstream(folder_ / "hook") << first_line << body << "\n";
    std::filesystem::permissions(folder_ / "hook", std::filesystem::perms::owner_all);
  }

  [[nodiscard]] std::string text_of(const std::string& name) const {
    return read_file(folder_ / name, 16 << 20).value_or("");
  }

  [[nodiscard]] std::string wait_for_line(const std::string& name) const {
    EXPECT_TRUE(eventually([&] { return text_of(name).ends_with('\n'); })) << name;
    const std::string text = text_of(name);
    return text.substr(0, text.find('\n'));
  }

  [[nodiscard]] pid_t start_job(const std::function<void()>& body) const {
    std::fflush(nullptr);
    const pid_t job = fork();
    if (job != 0) return job;
    if (setsid() < 0 || chdir(folder_.path().c_str()) != 0) _exit(2);
    dup2(Descriptor(open("stderr", O_WRONLY | O_CREAT | O_APPEND, 0600)).get(), STDERR_FILENO);
    body();
    std::fflush(nullptr);
    _exit(HasFailure() ? 1 : 0);
  }

  static int wait_for(pid_t job) {
    int status = -1;
    waitpid(job, &status, 0);
    return status;
  }

  // Returns the job's standard error.
  [[nodiscard]] std::string in_job(const std::function<void()>& body) const {
    std::filesystem::remove(folder_ / "stderr");
    EXPECT_EQ(wait_for(start_job(body)), 0);
    return text_of("stderr");
  }

  static void run(const Hook& hook, std::string_view json = "{}\n") {
    std::atomic<bool> started{false};
    hook.run(json, started);
    EXPECT_TRUE(started);
  }

  static void run_hook() { run(Hook("./hook", kPatience, environ)); }

  // Returns once the hook has started.
  static void run_in_background(Duration limit) {
    static std::atomic<bool> started{false};
    std::thread([limit] { Hook("./hook", limit, environ).run("{}\n", started); }).detach();
    EXPECT_TRUE(eventually([] { return started.load(); }));
  }

  Scratch folder_;
};

TEST_F(HookTest, GetsTheReportAndWritesToStandardError) {
  write_hook("cat; echo $# >&2");
  EXPECT_EQ(in_job(run_hook), "{}\n0\n");
}

TEST_F(HookTest, GetsALargeReportWholeAndNeedNotReadIt) {
  const auto run_large = [] { run(Hook("./hook", kPatience, environ), std::string(8 << 20, 'x')); };
  write_hook("wc -c");
  EXPECT_EQ(in_job(run_large), "8388608\n");
  write_hook("exec <&-");
  EXPECT_EQ(in_job(run_large), "");
}

TEST_F(HookTest, IsFoundInThePathAndGetsTheEnvironmentOfStartUp) {
  write_hook("echo $COLOUR ${HANGTRACE_HOOK-unset}");
  const auto job = [&] {
    std::string colour = "COLOUR=green";
    const std::string path = "PATH=/nonexistent:" + folder_.path();
    const char* const environment[] = {path.c_str(), colour.c_str(), "HANGTRACE_HOOK=hook", nullptr};
    const Hook hook("hook", kPatience, environment);
    colour.back() = 'd';
    run(hook);
  };
  EXPECT_EQ(in_job(job), "green unset\n");
}

TEST_F(HookTest, KeepsItsPathWhenTheJobChangesFolder) {
  write_hook("echo ran");
  const auto job = [] {
    const Hook hook("./hook", kPatience, environ);
    ASSERT_EQ(chdir("/"), 0);
    run(hook);
  };
  EXPECT_EQ(in_job(job), "ran\n");
}

TEST_F(HookTest, IsNotGivenToAShell) {
  write_hook("echo ran");
  EXPECT_EQ(
      in_job([] { run(Hook("./hook now", kPatience, environ)); }),
      "hangtrace: warning: HANGTRACE_HOOK, ./hook now, cannot be started (No such file or directory)\n");
  write_hook("echo ran", "");
  EXPECT_EQ(in_job(run_hook),
            "hangtrace: warning: HANGTRACE_HOOK, ./hook, cannot be started (Exec format error)\n");
}

TEST_F(HookTest, GetsOneWarningThatSaysWhyItFailed) {
  write_hook("exit 127");
  EXPECT_EQ(in_job(run_hook), "hangtrace: warning: HANGTRACE_HOOK, ./hook, exited with status 127\n");
  write_hook("kill -TERM $$");
  EXPECT_EQ(in_job(run_hook), "hangtrace: warning: HANGTRACE_HOOK, ./hook, was ended by signal 15\n");
  std::filesystem::permissions(folder_ / "hook", std::filesystem::perms::owner_read);
  EXPECT_EQ(in_job(run_hook),
            "hangtrace: warning: HANGTRACE_HOOK, ./hook, cannot be started (Permission denied)\n");
}

TEST_F(HookTest, IsNotStartedWithHalfAReport) {
  write_hook("echo ran");
  const auto job = [] {
    const rlimit small{1024, 1024};
    setrlimit(RLIMIT_FSIZE, &small);
    run(Hook("./hook", kPatience, environ), std::string(4096, 'x'));
  };
  EXPECT_EQ(in_job(job), "hangtrace: warning: HANGTRACE_HOOK, ./hook, cannot be started (File too large)\n");
}

TEST_F(HookTest, IsKilledAtTheLimitWithAllThatItStarted) {
  for (const std::string ending : {"wait", "exit 0"}) {
    write_hook("trap '' TERM ALRM; sleep 100 & echo $! >child; " + ending);
    EXPECT_EQ(in_job([] { run(Hook("./hook", 1s, environ)); }),
              "hangtrace: warning: HANGTRACE_HOOK, ./hook, did not finish within 1.0 s and was killed\n");
    EXPECT_EQ(state_of(wait_for_line("child")), '\0');
  }
}

TEST_F(HookTest, LeavesTheJobNoSignalChildOrForkHandler) {
  write_hook("(sleep 0.1 &); until [ -e go ]; do sleep 0.01; done");
  const auto job = [] {
    static std::atomic<int> noticed{0};
    // As process 1 of a container does, it inherits orphans.
    prctl(PR_SET_CHILD_SUBREAPER, 1L);
    std::signal(SIGCHLD, [](int) { ++noticed; });
    pthread_atfork([] { ++noticed; }, nullptr, nullptr);
    std::atomic<bool> started{false};
    std::thread runner([&] { Hook("./hook", kPatience, environ).run("", started); });
    EXPECT_TRUE(eventually([&] { return started.load(); }));
    EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1);
    std::ofstream("go").put('\n');
    runner.join();
    EXPECT_EQ(waitpid(-1, nullptr, WNOHANG | __WALL), -1);
    EXPECT_EQ(noticed, 0);
  };
  EXPECT_EQ(in_job(job), "");
}

TEST_F(HookTest, HasDefaultSignalsAndAStatusWhateverTheJobIgnores) {
  const auto job = [] {
    for (const int number : {SIGCHLD, SIGPIPE, SIGTERM}) std::signal(number, SIG_IGN);
    run_hook();
  };
  write_hook("/^Sig(Blk|Ign)/ { print $2 } END { exit 3 }",
             "#!/usr/bin/awk -f\nBEGIN { ARGV[ARGC++] = \"/proc/self/status\" }\n");
  EXPECT_EQ(in_job(job),
            "0000000000000000\n0000000000000000\n"
            "hangtrace: warning: HANGTRACE_HOOK, ./hook, exited with status 3\n");
}

void pretend_close_range_is_unknown() {
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ, 436, 0, 1),
                         BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | ENOSYS), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
  const sock_fprog filter{std::size(rules), rules};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, long{SECCOMP_MODE_FILTER}, &filter), 0);
}

TEST_F(HookTest, InheritsOnlyThreeDescriptorsAndLeavesTheJobsOpen) {
  // The fourth is the one through which ls reads the list.
  write_hook("exec ls /proc/self/fd");
  for (const bool old_kernel : {false, true}) {
    const auto job = [&] {
      if (old_kernel) pretend_close_range_is_unknown();
      int last = -1;
      for (int i = 0; i < 500; ++i) last = dup(STDERR_FILENO);
      run_hook();
      for (const int descriptor : {STDOUT_FILENO, last}) EXPECT_EQ(fcntl(descriptor, F_GETFD), 0);
    };
    EXPECT_EQ(in_job(job), "0\n1\n2\n3\n");
  }
}

TEST_F(HookTest, DoesNotWriteIntoAFileThatTookThePlaceOfStandardError) {
  write_hook("echo noise && echo noise >&2 && cat >input");
  EXPECT_EQ(in_job([] {
              fcntl(STDERR_FILENO, F_SETFD, FD_CLOEXEC);
              run_hook();
            }),
            "");
  EXPECT_EQ(text_of("input"), "{}\n");
}

TEST_F(HookTest, LetsTheJobBeStoppedAsADebuggerWould) {
  write_hook("until [ -e go ]; do sleep 0.01; done; echo done >result");
  const pid_t job = start_job([] {
    run_in_background(kPatience);
    raise(SIGSTOP);
  });
  int status = 0;
  waitpid(job, &status, WUNTRACED);
  EXPECT_TRUE(WIFSTOPPED(status));
  std::ofstream(folder_ / "go").put('\n');
  EXPECT_EQ(wait_for_line("result"), "done");
  kill(job, SIGCONT);
  EXPECT_EQ(wait_for(job), 0);
}

TEST_F(HookTest, FinishesAfterTheJobAndKeepsNothingOfItAlive) {
  write_hook("until [ -e go ]; do sleep 0.01; done; cat >input");
  const pid_t job = start_job([] {
    // As with the live file, only a mapping holds the lock.
    {
      const Descriptor file(open("live", O_RDWR | O_CREAT, 0600));
      struct flock lock{.l_type = F_WRLCK};
      ASSERT_EQ(fcntl(file.get(), F_OFD_SETLK, &lock), 0);
      ASSERT_NE(mmap(nullptr, 1, PROT_READ, MAP_SHARED, file.get(), 0), MAP_FAILED);
    }
    run_in_background(10s);
    kill(0, SIGKILL);
  });
  EXPECT_EQ(WTERMSIG(wait_for(job)), SIGKILL);
  const Descriptor file(open((folder_ / "live").c_str(), O_RDONLY));
  EXPECT_TRUE(eventually([&] { return !live::is_held(file); }));
  std::ofstream(folder_ / "go").put('\n');
  EXPECT_EQ(wait_for_line("input"), "{}");
}

TEST_F(HookTest, IsKilledAtTheLimitAfterTheJobHasGone) {
  write_hook("trap '' TERM ALRM; sleep 100 & echo $! >child; echo $$ >leader; wait");
  EXPECT_EQ(in_job([] { run_in_background(2s); }), "");
  for (const std::string& pid : {wait_for_line("child"), wait_for_line("leader")})
    EXPECT_TRUE(eventually([&] { return !is_running(pid); }));
}

TEST_F(HookTest, EndsByItsOwnAlarmIfTheSupervisorIsKilled) {
  write_hook("echo $$ >leader; kill -KILL $PPID; exec sleep 100");
  EXPECT_THAT(in_job([] { run(Hook("./hook", 1s, environ)); }), HasSubstr("may not have finished"));
  const std::string leader = wait_for_line("leader");
  EXPECT_TRUE(eventually([&] { return !is_running(leader); }));
}

}  // namespace
}  // namespace hangtrace
