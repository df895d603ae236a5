#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <deque>
#include <future>

#include "shim/stacks/modules.h"
#include "shim/stacks/sampler.h"
#include "tests/stacks/fixture.h"
#include "tests/stacks/subjects.h"

namespace hangtrace {
namespace {

class Spinner {
 public:
  Spinner() {
    while (id_ == 0) std::this_thread::yield();
  }
  ~Spinner() { stop_ = true; }

  uint32_t id() const { return id_; }

 private:
  std::atomic<uint32_t> id_ = 0;
  std::atomic<bool> stop_ = false;
  std::jthread thread_{[this] {
    id_ = gettid();
    subject_spinner(stop_);
  }};
};

TEST(Threads, ShowsTheWholeStackOfAThreadBlockedInRead) {
  const Reader reader(subject_outer, "a (strange) R");
  const Snapshot snapshot = look(reader.id());
  const Thread thread = thread_in(snapshot, reader.id());
  EXPECT_EQ(thread.name, "a (strange) R");
  EXPECT_EQ(thread.state, "S");
  EXPECT_EQ(thread.system_call, "read");
  EXPECT_EQ(thread.cpu_percent, 0u);
  EXPECT_FALSE(thread.ran);
  EXPECT_TRUE(thread.drives);
  EXPECT_EQ(subjects_in(thread),
            (Names{"subject_inner", "subject_middle", "subject_with_alloca", "subject_outer"}));
  EXPECT_EQ(snapshot.activity, Activity::Blocked);
}

TEST(Threads, UnwindsALargeFrameAndACaseOfASwitch) {
  const Reader large(subject_with_large_frame);
  const Reader chosen([](int descriptor) { subject_with_switch(descriptor, 3); });
  EXPECT_EQ(look(large.id()).activity, Activity::Blocked);
  EXPECT_EQ(look(chosen.id()).activity, Activity::Blocked);
}

TEST(Threads, UnwindsAWaitOnAFutex) {
  std::promise<void> promise;
  const Reader waiter([&](int) { promise.get_future().wait(); });
  const Snapshot snapshot = look(waiter.id());
  promise.set_value();
  EXPECT_EQ(thread_in(snapshot, waiter.id()).system_call, "futex");
  EXPECT_EQ(snapshot.activity, Activity::Blocked);
}

TEST(Threads, StopsRatherThanGuessTheSizeOfAFrame) {
  const Reader reader([](int descriptor) {
    subject_outer(-1);  // leaves plausible return addresses on the stack
    subject_with_alloca_on_top(descriptor, 6000);
  });
  const Snapshot snapshot = look(reader.id());
  const Thread thread = thread_in(snapshot, reader.id());
  ASSERT_EQ(subjects_in(thread), Names{"subject_with_alloca_on_top"});
  // Where libc saves the frame pointer, the walk goes on to the end.
  const bool stopped = thread.stack.native.back().function == "subject_with_alloca_on_top";
  EXPECT_EQ(snapshot.activity, stopped ? Activity::Unknown : Activity::Blocked);
}

TEST(Threads, KeepsTheInnermostFramesOfADeepStack) {
  const Reader reader([](int descriptor) { subject_recursive(descriptor, 200); });
  const Thread thread = thread_in(look(), reader.id());
  ASSERT_EQ(thread.stack.native.size(), 64u);
  EXPECT_EQ(subjects_in(thread).at(0), "subject_inner");
  EXPECT_FALSE(thread.drives);
}

TEST(Threads, DoesNotWakeASleeper) {
  std::atomic<bool> woke = false;
  const Reader sleeper([&](int descriptor) {
    pollfd wait{descriptor, POLLIN};
    poll(&wait, 1, 60'000);
    woke = true;
  });
  look();
  const auto cpu_time = read_cpu_time(sleeper.id());
  for (int round = 0; round < 10; ++round)
    EXPECT_GT(thread_in(look(0, 0ms), sleeper.id()).stack.native.size(), 1u);
  EXPECT_FALSE(woke);
  EXPECT_EQ(read_cpu_time(sleeper.id()), cpu_time);
}

TEST(Threads, NoticesRunsFarShorterThanAClockTick) {
  const Reader poller([](int descriptor) {
    for (pollfd wait{descriptor, POLLIN}; poll(&wait, 1, 10) == 0;) {
    }
  });
  EXPECT_TRUE(thread_in(look(0, 200ms), poller.id()).ran);
}

TEST(Threads, SamplesASpinner) {
  const Spinner spinner;
  if (!may_sample() || !Sampler::start(spinner.id())) GTEST_SKIP() << "the kernel forbids perf_event_open";
  Snapshot snapshot = look(spinner.id(), 200ms);
  // On a crowded machine the thread may not get a CPU in time.
  for (int tries = 0; tries < 10 && snapshot.activity == Activity::Opaque; ++tries)
    snapshot = look(spinner.id(), 200ms);
  const Thread thread = thread_in(snapshot, spinner.id());
  EXPECT_EQ(thread.state, "R");
  EXPECT_EQ(thread.system_call, "");
  EXPECT_GT(thread.cpu_percent, 0u);
  EXPECT_EQ(subjects_in(thread), (Names{"subject_spinning", "subject_spinner"}));
  EXPECT_EQ(snapshot.activity, Activity::Busy);
}

[[noreturn]] void look_under_a_filter_that_kills() {
  sock_filter program[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const sock_fprog filter{std::size(program), program};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)
    _exit(2);
  const Spinner spinner;
  const Snapshot snapshot = look(spinner.id());
  _exit(snapshot.activity == Activity::Opaque && thread_in(snapshot, spinner.id()).stack.native.empty() ? 0
                                                                                                        : 1);
}

TEST(Threads, LeavesASpinnerOpaqueUnderASeccompFilter) {
  EXPECT_EXIT(look_under_a_filter_that_kills(), testing::ExitedWithCode(0), "");
}

TEST(Threads, LeavesOutTheCallerAndOurOwnThreads) {
  const Reader own(subject_outer, "hangtrace-peers");
  const Snapshot snapshot = look();
  EXPECT_EQ(thread_in(snapshot, own.id()).id, 0u);
  EXPECT_EQ(thread_in(snapshot, gettid()).id, 0u);
  EXPECT_EQ(snapshot.activity, Activity::Unknown);
}

TEST(Threads, SurvivesThreadsThatComeAndGo) {
  const Reader steady(subject_outer);
  const std::jthread churn([](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      std::vector<std::jthread> brief;
      brief.reserve(8);
      for (int i = 0; i < 8; ++i) brief.emplace_back([i] { std::this_thread::sleep_for(i * 200us); });
    }
  });
  for (int round = 0; round < 100; ++round)
    ASSERT_EQ(subjects_in(thread_in(look(0, 0ms), steady.id())).size(), 4u);
}

TEST(Threads, TakesAHundredStacksQuickly) {
  std::deque<Reader> readers;
  for (int i = 0; i < 100; ++i)
    readers.emplace_back([](int descriptor) { subject_recursive(descriptor, 25); });
  const Duration before = *read_cpu_time(gettid());
  const Snapshot snapshot = look(0, 0ms);
  const Duration cost = *read_cpu_time(gettid()) - before;
  RecordProperty("cpu_microseconds", static_cast<int>(cost / 1us));
  EXPECT_LT(cost, 1s);
  for (const Reader& reader : readers) EXPECT_EQ(subjects_in(thread_in(snapshot, reader.id())).size(), 27u);
}

TEST(Threads, NamesCallSitesAndSharesTheirModules) {
  const auto address = reinterpret_cast<uint64_t>(&subject_outer);
  const auto module = find_loaded_module(address);
  ASSERT_TRUE(module);
  const Reader reader(subject_outer);
  Snapshot snapshot{.detail = std::make_shared<Detail>()};
  Detail& detail = *snapshot.detail;
  detail.modules = {{module->path, module->build_id}, {"/unloaded.so", "00"}};
  const uint64_t offset = address + 1 - module->bias;
  detail.sites = {{1, {{{1, offset}, {1, 8}, {2, offset}, {9, offset}}}}};
  prepare_for_stacks();
  add_threads(snapshot, 0ms);

  Names names;
  for (const Frame& frame : detail.sites[0].stack.native) names.push_back(frame.function);
  EXPECT_EQ(names, (Names{"subject_outer", "", "", ""}));
  EXPECT_EQ(std::ranges::count(detail.modules, module->path, &Module::path), 1);
  const std::vector<Frame> frames = thread_in(snapshot, reader.id()).stack.native;
  const auto outer = std::ranges::find(frames, "subject_outer", &Frame::function);
  ASSERT_NE(outer, frames.end());
  EXPECT_EQ(outer->module, 1u);
}

}  // namespace
}  // namespace hangtrace
