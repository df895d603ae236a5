// The host's ring, as the live reader sees it.
#include "shim/record/ring.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <thread>

#include "dump/base/files.h"
#include "dump/format/codec.h"
#include "dump/live/reader.h"
#include "shim/record/communicators.h"

namespace hangtrace {
namespace {

using live::Phase;
using Positions = std::vector<uint64_t>;

constexpr uint32_t kEntries = 16;
constexpr uint64_t kSecond = 1'000'000'000;

// One communicator's collectives on one lane.
struct Source {
  Communicator* communicator;
  ChannelWriter* channel;
  uint16_t lane;
};

// The count repeats the position, so a record that mixes two operations shows.
Arguments arguments_at(uint64_t position) { return {.count = position, .call = Call::AllReduce}; }

Mapping live_memory() {
  const size_t size = live::View::size(kEntries);
  return {mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), size};
}

// Plays the recorder's part and the GPU's, with a clock that the test moves.
class LiveRing : public testing::Test {
 protected:
  LiveRing() {
    view.header().entries = kEntries;
    view.header().timeout = 60 * kSecond;
  }

  Source add_source() {
    const auto lane = static_cast<uint16_t>(view.header().lanes.add(1) - 1);
    Communicator* communicator = communicators.create({.id = lane + 1U, .size = 2}, 0, {});
    communicator->set_state(MemberState::Ready);
    return {communicator, communicators.channel(*communicator, Flow::Collective, 0), lane};
  }

  uint64_t enter(const Source& source) {
    const ChannelWriter& channel = *source.channel;
    const uint64_t position = channel.record->issued.get() + 1;
    const uint64_t id = ring.append({.arguments = arguments_at(position),
                                     .position = position,
                                     .lane_launch = position,
                                     .entered = now,
                                     .channel_serial = channel.serial,
                                     .channel = channel.index,
                                     .lane = source.lane});
    channel.record->issued.set(position);
    return id;
  }

  uint64_t queue(const Source& source) {
    const uint64_t id = enter(source);
    source.channel->commit(signature(arguments_at(source.channel->record->issued.get())));
    ring.set_phase(id, Phase::Returned, {}, now);
    return id;
  }

  void mark(const Source& source, uint64_t value) { live::poke(view.pinned().progress[source.lane], value); }

  void run(const Source& source, uint64_t operations) {
    for (uint64_t i = 0; i < operations; ++i) {
      queue(source);
      mark(source, live::finished_value(source.channel->committed));
    }
  }

  live::OperationRecord& record(uint64_t id) { return view.operations()[id % view.slots()]; }
  Snapshot read() { return live::read(view, live::Depth::Full, {.bookmark = &bookmark}); }

  static Positions positions(const auto& operations) {
    Positions found;
    for (const Operation& operation : operations) found.push_back(operation.position);
    return found;
  }

  Mapping memory = live_memory();
  live::View view{memory.get(), kEntries};
  device::Devices devices{view, {.marks = Marks::Off}};
  Communicators communicators{view, devices};
  Ring ring{view};
  live::Bookmark bookmark;
  uint64_t now = kSecond;
  Source first = add_source();
  Source second = add_source();
};

TEST_F(LiveRing, AnOperationIsPendingFromItsCallUntilItsClosingMark) {
  using States = std::pair<HostState, GpuState>;
  const auto states = [&] {
    const Operation operation = read().pending.at(0);
    return States(operation.host, operation.gpu);
  };
  const uint64_t id = enter(first);
  EXPECT_EQ(states(), States(HostState::Entered, GpuState::Queued));
  ring.set_phase(id, Phase::Returned, {}, now);
  EXPECT_EQ(states(), States(HostState::Returned, GpuState::Queued));
  mark(first, live::reached_value(1));
  EXPECT_EQ(states(), States(HostState::Returned, GpuState::Reached));
  mark(first, live::finished_value(1));
  EXPECT_TRUE(read().pending.empty());
  EXPECT_EQ(read().detail->history.at(0).gpu, GpuState::Finished);
}

TEST_F(LiveRing, OnlyACommunicatorsOldestUnfinishedLaunchIsPending) {
  run(first, 2);
  for (int i = 0; i < 3; ++i) queue(first);
  const Snapshot snapshot = read();
  ASSERT_EQ(positions(snapshot.pending), Positions{3});
  const Channel& channel = snapshot.channels.at(snapshot.pending[0].channel);
  EXPECT_EQ(channel.issued, 5U);
  EXPECT_EQ(channel.finished, 2U);
}

// The pulse's thread goes on during a read, so its notes may be newer than the moment that the read is of.
class QueuedLongAgo : public LiveRing {
 protected:
  QueuedLongAgo() {
    for (int i = 0; i < 2; ++i) queue(first);
    queue(second);
    view.header().pulse.set(kPulse);
  }

  void note_mark(const Source& source, uint64_t value, uint64_t time) {
    mark(source, value);
    live::LaneRecord& lane = view.tables().lanes[source.lane];
    lane.seen.set(value);
    lane.moved.set(time);
    lane.finish_moved.set(time);
  }

  std::vector<Duration> waits() {
    std::vector<Duration> found;
    for (const Operation& operation : read().pending) found.push_back(operation.waited);
    return found;
  }

  static constexpr uint64_t kPulse = 100 * kSecond;
};

TEST_F(QueuedLongAgo, OperationsWaitFromTheLastProgressAheadOfThem) {
  note_mark(first, live::reached_value(2), kPulse - 3 * kSecond);
  EXPECT_EQ(waits(), std::vector<Duration>(2, std::chrono::seconds(3)));
}

TEST_F(QueuedLongAgo, ProgressThatIsNotedDuringTheReadCounts) {
  note_mark(first, live::reached_value(2), kPulse + 1);
  EXPECT_EQ(waits(), std::vector<Duration>(2));
}

TEST_F(QueuedLongAgo, AReplayThatIsNotedDuringTheReadCounts) {
  live::ChannelRecord& replayed = *add_source().channel->record;
  replayed.track.set(1);
  replayed.track_moved.set(kPulse + 1);
  EXPECT_EQ(waits(), std::vector<Duration>(2));
}

TEST_F(QueuedLongAgo, ProgressAfterAnAbortDoesNotShortenTheWait) {
  view.tables().communicators[first.communicator->index].aborted.set(8 * kSecond);
  ring.abort(first.communicator->index);
  note_mark(first, live::finished_value(2), kPulse + 1);
  EXPECT_EQ(waits().at(0), std::chrono::seconds(7));
}

TEST_F(LiveRing, AfterWrappingAroundItHoldsTheNewestEntriesInOrder) {
  // The newest entries lie on both sides of the ring's end.
  const uint64_t total = 3 * view.slots() + kEntries / 2;
  run(first, total);
  Positions newest(kEntries);
  std::iota(newest.begin(), newest.end(), total - kEntries + 1);
  const Snapshot snapshot = read();
  EXPECT_EQ(positions(snapshot.detail->history), newest);
  EXPECT_TRUE(snapshot.pending.empty());
}

TEST_F(LiveRing, AnUnfinishedOperationOutlastsAnyTrafficOnAnotherCommunicator) {
  const uint64_t on_the_gpu = queue(first);
  const uint64_t on_the_host = enter(add_source());
  run(second, 3 * view.slots());
  const Snapshot snapshot = read();
  ASSERT_EQ(snapshot.pending.size(), 2U);
  EXPECT_EQ(snapshot.pending[0].id, on_the_gpu);
  EXPECT_EQ(snapshot.pending[1].id, on_the_host);
  EXPECT_EQ(snapshot.detail->history.at(0).id, on_the_gpu);
  EXPECT_EQ(snapshot.detail->history.size(), kEntries + 2);
}

TEST_F(LiveRing, WhenFullOfUnfinishedOperationsItRefusesNewOnesUntilSomeFinish) {
  for (uint32_t i = 0; i < view.slots(); ++i) ASSERT_NE(queue(first), 0U);
  EXPECT_EQ(queue(second), 0U);
  const Snapshot snapshot = read();
  EXPECT_EQ(positions(snapshot.pending), Positions{1});
  EXPECT_EQ(snapshot.detail->history.size(), view.slots());

  mark(first, live::finished_value(1));
  now += kSecond;
  EXPECT_NE(queue(second), 0U);
}

TEST_F(LiveRing, ALateUpdateLeavesTheSlotsNextOccupantAlone) {
  const uint64_t gone = queue(first);
  mark(first, live::finished_value(1));
  run(first, view.slots() - 1);
  ASSERT_EQ(&record(enter(first)), &record(gone));
  ring.set_phase(gone, Phase::Failed, {Result::Status::Failed, 2}, now);
  EXPECT_EQ(read().pending.at(0).host, HostState::Entered);
}

TEST_F(LiveRing, ARejectedCallIsLeftOut) {
  run(first, 1);
  ring.set_phase(enter(first), Phase::Rejected, {Result::Status::Rejected, 4}, now);
  EXPECT_EQ(positions(read().detail->history), Positions{1});
}

TEST_F(LiveRing, AnAbortedOperationStaysUnfinishedAlthoughItsClosingMarkFires) {
  queue(first);
  queue(second);
  mark(first, live::reached_value(1));
  ring.abort(first.communicator->index);
  mark(first, live::finished_value(1));
  const Snapshot snapshot = read();
  ASSERT_EQ(snapshot.pending.size(), 2U);
  EXPECT_TRUE(snapshot.pending[0].aborted);
  EXPECT_EQ(snapshot.pending[0].gpu, GpuState::Reached);
  EXPECT_FALSE(snapshot.pending[1].aborted);
}

TEST_F(LiveRing, ARecordWhoseWriterDiedHalfwayIsLeftOut) {
  run(first, 2);
  live::OperationRecord& half = record(view.header().last_id.add(1));
  half.stamp.set(1);
  half.fields = record(2).fields;
  half.fields.position = 3;
  const Snapshot snapshot = read();
  EXPECT_EQ(positions(snapshot.detail->history), (Positions{1, 2}));
  EXPECT_TRUE(snapshot.pending.empty());
}

TEST_F(LiveRing, AHalfWrittenDigestIsLeftOut) {
  run(first, 2);
  first.channel->record->head.position_and_shape = uint64_t{3} << 16;
  const Snapshot snapshot = read();
  EXPECT_EQ(snapshot.channels.at(snapshot.detail->history.at(0).channel).checkpoints.at(1).position, 2U);
  EXPECT_EQ(snapshot.channels.at(snapshot.detail->history.at(0).channel).checkpoints.size(), 2U);
}

TEST_F(LiveRing, AReaderBesideTwoWritersSeesOnlyWholeRecords) {
  run(first, kEntries);
  const auto keep_writing = [this](const std::stop_token& stop, const Source& source) {
    while (!stop.stop_requested()) run(source, 64);
  };
  const std::jthread one(keep_writing, first);
  const std::jthread other(keep_writing, second);
  for (int reads = 0; reads < 100 || view.header().last_id.get() < 8 * view.slots(); ++reads) {
    const Snapshot snapshot = read();
    ASSERT_FALSE(snapshot.detail->history.empty());
    for (const Operation& operation : snapshot.detail->history) {
      ASSERT_EQ(operation.arguments.count, operation.position);
      ASSERT_EQ(operation.launch, operation.id);
    }
  }
}

TEST_F(LiveRing, ABookmarkHoldsFewOfAFullRingsRecords) {
  const Source unmarked{second.communicator, second.channel, live::kNone};
  for (uint32_t i = 0; i < view.slots(); ++i) {
    ++now;
    run(first, 1);
    queue(unmarked);
  }
  queue(first);
  EXPECT_EQ(read().pending.size(), 2U);
  EXPECT_LE(bookmark.open.size(), 10U);
}

TEST_F(LiveRing, ARecordThatWasBeingWrittenAtOneReadIsSeenAtTheNext) {
  run(first, 9);
  live::OperationRecord& late = record(queue(second));
  const uint64_t stamp = late.stamp.get();
  late.stamp.set(1);
  run(first, 9);
  EXPECT_TRUE(read().pending.empty());
  late.stamp.set(stamp);
  EXPECT_EQ(positions(read().pending), Positions{1});
}

// Does at random all that a job and its GPU can do to a ring.
// NOLINTNEXTLINE(misc-multiple-inheritance): so GoogleTest gives a fixture a parameter.
class RandomJob : public LiveRing, public testing::WithParamInterface<uint32_t> {
 protected:
  RandomJob() {
    Communicator& shared = *first.communicator;
    const auto new_lane = [&] { return static_cast<uint16_t>(view.header().lanes.add(1) - 1); };
    sources = {first,
               second,
               {&shared, first.channel, new_lane()},
               {&shared, first.channel, live::kNone},
               {&shared, communicators.channel(shared, Flow::Send, 1), first.lane},
               {&shared, communicators.channel(shared, Flow::Creation, 0), live::kNone},
               {&shared, communicators.channel(shared, Flow::Teardown, 0), live::kNone}};
  }

  uint64_t below(uint64_t limit) { return random() % limit; }
  live::LaneRecord& lane(const Source& source) { return view.tables().lanes[source.lane]; }

  uint64_t call(const Source& source, bool counted = true) {
    const ChannelWriter& channel = *source.channel;
    const uint64_t position = counted ? channel.record->issued.add(1) : 0;
    if (counted) source.channel->commit(signature(arguments_at(position)));
    return ring.append({.arguments = arguments_at(position),
                        .position = position,
                        .lane_launch = source.lane != live::kNone ? lane(source).issued.add(1) : 0,
                        .entered = now += below(kSecond / 100),
                        .channel_serial = channel.serial,
                        .channel = channel.index,
                        .lane = source.lane});
  }

  void finish(const Source& source, uint64_t but) {
    if (source.lane == live::kNone) return;
    const uint64_t all = live::finished_value(lane(source).issued.get());
    mark(source, std::max(view.progress(source.lane), all - std::min(all, but)));
    lane(source).seen.set(view.progress(source.lane));
    lane(source).moved.set(now);
    lane(source).finish_moved.set(now);
  }

  void act() {
    const Source source = sources[below(sources.size())];
    const uint64_t choice = below(100);
    if (choice < 25) {
      for (uint64_t left = below(choice < 6 ? 3000 : 12); left > 0; --left) {
        ring.set_phase(call(source, below(20) != 0), Phase::Returned, {}, now);
        if (choice % 8 != 7) finish(source, 0);
      }
    } else if (choice < 35) {
      inside.push_back(call(source));
    } else if (choice < 55 && !inside.empty()) {
      const auto one = inside.begin() + static_cast<ptrdiff_t>(below(inside.size()));
      const auto phase = static_cast<Phase>(2 + below(4));
      ring.set_phase(*one, phase, {}, now);
      if (phase != Phase::InProgress) inside.erase(one);
    } else if (choice < 80) {
      finish(source, below(4));
    } else if (choice < 88) {
      view.header().pulse.set(now += below(20 * kSecond));
    } else if (choice < 92 && source.lane != live::kNone) {
      lane(source).blind_from.set(below(2) * lane(source).issued.get());
    } else if (choice < 94) {
      source.communicator->record->aborted.set(now);
      ring.abort(source.communicator->index);
    } else if (choice < 96) {
      ring.undo_abort(source.communicator->index);
    } else if (choice < 98) {
      sources.push_back(add_source());
    } else if (source.communicator != first.communicator) {
      source.channel->record->serial.set(0);
    }
  }

  std::mt19937_64 random{GetParam()};
  std::vector<Source> sources;
  std::vector<uint64_t> inside;
};

TEST_P(RandomJob, AReadFromABookmarkGivesTheSameSnapshotAsOneOfEveryRecord) {
  for (int step = 0; step < 300; ++step) {
    for (uint64_t left = 1 + below(3); left > 0; --left) act();
    const auto depth = static_cast<live::Depth>(below(3));
    const bool vanished = below(2) == 0;
    ASSERT_TRUE(encode(live::read(view, depth, {.bookmark = &bookmark, .vanished = vanished})) ==
                encode(live::read(view, depth, {.vanished = vanished})))
        << "step " << step;
  }
  EXPECT_GT(view.header().last_id.get(), 3 * view.slots());
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomJob, testing::Range(0U, 12U));

TEST_F(LiveRing, ACapturedShapeIsNeverDisplaced) {
  const uint16_t slot = ring.intern_shape(*first.channel, arguments_at(1), 0, 0, true);
  ASSERT_NE(slot, live::kNone);
  for (uint64_t count = 2; count < 4 * live::kShapes; ++count) {
    ASSERT_NE(ring.intern_shape(*first.channel, arguments_at(count), 0, 0, count % 2 == 0), slot);
  }
  EXPECT_EQ(ring.intern_shape(*first.channel, arguments_at(1), 0, 0, true), slot);
}

}  // namespace
}  // namespace hangtrace
