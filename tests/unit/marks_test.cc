// The kernels' logic, run on the host.
#include "device/marks.h"

#include <gtest/gtest.h>

#include <functional>
#include <thread>
#include <utility>

#include "dump/live/layout.h"

namespace hangtrace::device {
namespace {

using Progress = std::pair<uint64_t, uint64_t>;  // reached, finished

// Runs what a test gives it at the moments when another kernel could.
struct Turn {
  std::function<void()> admitted;
  std::function<void()> awaited;
  unsigned threads = 0;

  void each(const auto& step) const {
    for (unsigned thread = threads; thread-- > 0;) step(thread);
  }
  void admit_next() const {
    if (admitted) admitted();
  }
  void wait() {
    if (awaited) std::exchange(awaited, nullptr)();
  }
  static uint64_t time() { return 1234; }
};

void run(const Count& launch, Turn turn = {}) {
  while (turn.threads < kCountedPerKernel && launch.operations[turn.threads].run != 0) ++turn.threads;
  Scratch<kCountedPerKernel> scratch;
  count(launch, scratch, turn);
}

class Counting : public testing::Test {
 protected:
  // One kernel that counts `size` operations on a track.
  Count kernel(unsigned size, uint16_t track = 0, uint16_t earlier = 0) {
    Count launch{.counters = counters, .tracks = tracks, .last = true};
    for (unsigned i = 0; i < size; ++i) {
      launch.operations[i] = {.base = base,
                              .earlier = earlier,
                              .signature = 100U + earlier + i,
                              .track = track,
                              .counter = static_cast<uint16_t>(first_counter + track),
                              .shape = static_cast<uint16_t>(7 + i),
                              .run = static_cast<uint8_t>(size)};
    }
    return launch;
  }

  static void open(const Count& launch) { run(launch); }

  static Count closing(Count launch) {
    launch.closing = true;
    return launch;
  }

  static void close(const Count& launch) { open(closing(launch)); }

  static void replay(const Count& launch, unsigned times) {
    for (unsigned i = 0; i < times; ++i) {
      open(launch);
      close(launch);
    }
  }

  Progress progress(uint16_t track = 0) {
    const live::TrackProgress read = live::read_progress(tracks[track], base);
    return {read.reached, read.finished};
  }

  live::TrackEntry& entry(uint64_t position) { return tracks[0].recent[position % live::kTrackHistory]; }

  Counter counters[2]{};
  live::Track tracks[2]{};
  uint64_t base = 0;
  uint16_t first_counter = 0;
};

TEST_F(Counting, AMarkWritesTheRingItsPinnedCopyAndTheLane) {
  live::RingEntry ring{};
  live::RingEntry copy{};
  uint64_t lane = 0;
  Count launch = kernel(1);
  launch.mark = {&ring, &copy, &lane, 42, live::reached_value(3)};
  open(launch);
  for (const live::RingEntry& written : {ring, copy}) {
    EXPECT_EQ(written.sequence, 42U);
    EXPECT_EQ(written.time, 1234U);
  }
  EXPECT_EQ(lane, live::reached_value(3));
}

TEST_F(Counting, ReplaysContinueTheEagerCount) {
  base = 1000;
  EXPECT_EQ(progress(), Progress(1000, 1000));
  replay(kernel(1), 200);
  open(kernel(1));
  EXPECT_EQ(progress(), Progress(1201, 1200));
  close(kernel(1));
  EXPECT_EQ(progress(), Progress(1201, 1201));
  EXPECT_EQ(tracks[0].overlapped, 0U);
}

TEST_F(Counting, AGroupTakesConsecutivePositionsWithTheDigestThatTheHostWouldHave) {
  base = 10;
  replay(kernel(3), 2);
  Digest host;
  for (uint64_t i = 0; i < 6; ++i) {
    const uint64_t position = base + 1 + i;
    host.add(position, 100 + i % 3);
    EXPECT_EQ(entry(position).position_and_shape, position << 16 | (7 + i % 3));
    EXPECT_EQ(entry(position).digest, host);
  }
}

TEST_F(Counting, TracksInOneKernelCountApart) {
  Count launch = kernel(2);
  const Counted operations[] = {launch.operations[0], launch.operations[1], kernel(1, 1).operations[0]};
  fill(launch, operations, 3);
  replay(launch, 5);
  EXPECT_EQ(progress(0), Progress(10, 10));
  EXPECT_EQ(progress(1), Progress(5, 5));
}

TEST_F(Counting, AGroupThatNeedsTwoKernelsIsNotTakenForOverlap) {
  const Count first = kernel(kCountedPerKernel);
  const Count second = kernel(3, 0, kCountedPerKernel);
  open(first);
  open(second);
  EXPECT_EQ(progress(), Progress(kCountedPerKernel + 3, 0));
  close(first);
  close(second);
  EXPECT_EQ(progress(), Progress(kCountedPerKernel + 3, kCountedPerKernel + 3));
  EXPECT_EQ(tracks[0].overlapped, 0U);
}

TEST_F(Counting, AnOpeningThatFollowsALaunchClosesIt) {
  open(kernel(2));
  Count next = kernel(3, 0, 2);
  next.follows = true;
  open(next);
  EXPECT_EQ(progress(), Progress(5, 2));
  close(kernel(3));
  EXPECT_EQ(progress(), Progress(5, 5));
  EXPECT_EQ(tracks[0].overlapped, 0U);
}

TEST_F(Counting, LaunchesThatAreOpenTogetherAreFlaggedAndFinishOnlyWhenBothClose) {
  open(kernel(1));
  open(kernel(1));
  EXPECT_NE(tracks[0].overlapped, 0U);
  close(kernel(1));
  EXPECT_EQ(progress(), Progress(2, 1));
  close(kernel(1));
  EXPECT_EQ(progress(), Progress(2, 2));
}

TEST_F(Counting, NothingIsPublishedBeforeTheWorkAheadHasFinished) {
  std::vector<Progress> seen;
  const Turn turn{.awaited = [&] { seen.push_back(progress()); }};
  run(kernel(2), turn);
  run(closing(kernel(2)), turn);
  EXPECT_EQ(seen, (std::vector<Progress>{{0, 0}, {2, 0}}));
  EXPECT_EQ(progress(), Progress(2, 2));
}

TEST_F(Counting, AnOpeningThatOvertakesTheClosingBeforeItIsNotTakenForOverlap) {
  open(kernel(2));
  run(kernel(1), Turn{.awaited = [&] { close(kernel(2)); }});
  EXPECT_EQ(progress(), Progress(3, 2));
  close(kernel(1));
  EXPECT_EQ(progress(), Progress(3, 3));
  EXPECT_EQ(tracks[0].overlapped, 0U);
  Digest host;
  for (const auto& [position, signature] : {Progress(1, 100), Progress(2, 101), Progress(3, 100)})
    host.add(position, signature);
  EXPECT_EQ(entry(3).digest, host);
}

TEST_F(Counting, ALaunchThatComesAndGoesWhileAnOpeningWaitsIsOverlap) {
  open(kernel(1));
  run(kernel(1), Turn{.awaited = [&] {
        close(kernel(1));
        replay(kernel(1), 1);
      }});
  close(kernel(1));
  EXPECT_NE(tracks[0].overlapped, 0U);
  EXPECT_EQ(progress(), Progress(3, 3));
  EXPECT_EQ(tracks[0].plain, 300U);
}

TEST_F(Counting, OnlyAnOpeningMayOvertakeAMark) {
  std::vector<uint64_t> open_when_admitted;
  const Turn turn{.admitted = [&] { open_when_admitted.push_back(counters[0].word >> Counter::kOpenShift); }};
  run(kernel(2), turn);
  Count followed_by_a_closing = closing(kernel(1));
  followed_by_a_closing.last = false;
  run(followed_by_a_closing, turn);
  run(closing(kernel(1)), turn);
  EXPECT_EQ(open_when_admitted, (std::vector<uint64_t>{2, 1}));
}

TEST_F(Counting, MarksThatRunAtTheSameMomentLoseNothing) {
  constexpr unsigned kEach = 20'000;
  open(kernel(1));
  std::thread other([&] { replay(kernel(1), kEach); });
  replay(kernel(2), kEach);
  other.join();
  close(kernel(1));
  EXPECT_EQ(progress(), Progress(3 * kEach + 1, 3 * kEach + 1));
  EXPECT_EQ(tracks[0].plain, 100 + kEach * (100 + 100 + 101));
}

TEST_F(Counting, AReusedTrackForgetsWhatItsLastOwnerLeftOpen) {
  replay(kernel(2), 9);
  open(kernel(2));
  tracks[0] = {};
  first_counter = 1;
  base = 3;
  replay(kernel(1), 1);
  Digest fresh;
  fresh.add(4, 100);
  EXPECT_EQ(progress(), Progress(4, 4));
  EXPECT_EQ(entry(4).digest, fresh);
  EXPECT_EQ(tracks[0].overlapped, 0U);
}

TEST_F(Counting, CheckpointsOutliveTheRecentEntries) {
  replay(kernel(1), 256);
  const Digest then = entry(256).digest;
  replay(kernel(1), 400);
  const live::TrackEntry& checkpoint = tracks[0].checkpoints[checkpoint_level(256)];
  EXPECT_NE(entry(256).position(), 256U);
  EXPECT_EQ(checkpoint.position(), 256U);
  EXPECT_EQ(checkpoint.digest, then);
}

TEST_F(Counting, AHalfWrittenEntryIsNotReached) {
  replay(kernel(1), 4);
  entry(5).position_and_shape = uint64_t{5} << 16;
  EXPECT_EQ(progress(), Progress(4, 4));
}

}  // namespace
}  // namespace hangtrace::device
