// What ranks compare: signatures, digests, checkpoints, and the heartbeat that carries them.
#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "dump/format/codec.h"
#include "dump/format/summary.h"
#include "shim/nccl/source.h"
#include "shim/record/channel_writer.h"

namespace hangtrace {
namespace {

// NCCL's numbers.
constexpr int kInt8 = 0;
constexpr int kInt32 = 2;
constexpr int kFloat32 = 7;
constexpr int kSum = 0;
constexpr int kMax = 2;
constexpr int kAverage = 4;
constexpr int kNoColor = -1;

constexpr Call kReducing[] = {Call::AllReduce, Call::Reduce, Call::ReduceScatter};
constexpr Call kMoving[] = {Call::Broadcast, Call::AllGather, Call::AlltoAll, Call::Gather, Call::Scatter};

// Goes through the wrappers' own conversion of a call's arguments.
uint64_t signed_as(Call call, size_t count, int type, int reduction = kSum, int peer = 0) {
  return signature(nccl::ask::moves(call, count, type, reduction, peer, nullptr, nullptr).arguments);
}

TEST(Signature, TellsEveryCollectiveFromEveryOther) {
  std::set<uint64_t> seen;
  for (const Call call : kReducing) seen.insert(signed_as(call, 8, kInt8));
  for (const Call call : kMoving) seen.insert(signed_as(call, 8, kInt8));
  EXPECT_EQ(seen.size(), std::size(kReducing) + std::size(kMoving));
}

TEST(Signature, OperationsThatReduceMustAgreeOnCountTypeAndReduction) {
  for (const Call call : kReducing) {
    SCOPED_TRACE(traits(call).name);
    const uint64_t usual = signed_as(call, 8, kFloat32);
    EXPECT_NE(signed_as(call, 9, kFloat32), usual);
    EXPECT_NE(signed_as(call, 8 + (size_t{1} << 32), kFloat32), usual);
    EXPECT_NE(signed_as(call, 8, kInt32), usual);
    EXPECT_NE(signed_as(call, 32, kInt8), usual);
    EXPECT_NE(signed_as(call, 8, kFloat32, kMax), usual);
  }
}

TEST(Signature, OperationsThatDoNotReduceCompareBytes) {
  for (const Call call : kMoving) {
    SCOPED_TRACE(traits(call).name);
    EXPECT_EQ(signed_as(call, 32, kInt8), signed_as(call, 8, kFloat32));
    EXPECT_NE(signed_as(call, 8, kInt8), signed_as(call, 8, kFloat32));
  }
}

TEST(Signature, UserDefinedReductionsEqualEachOtherAndNoBuiltInOne) {
  const uint64_t user = signed_as(Call::AllReduce, 8, kFloat32, kAverage + 1);
  for (const int handle : {6, 0x100, 0x7abc1202}) {
    EXPECT_EQ(signed_as(Call::AllReduce, 8, kFloat32, handle), user) << handle;
  }
  for (int built_in = kSum; built_in <= kAverage; ++built_in) {
    EXPECT_NE(signed_as(Call::AllReduce, 8, kFloat32, built_in), user) << built_in;
  }
}

TEST(Signature, TheRootCountsOnlyWhereThereIsOne) {
  for (const Call call : {Call::Broadcast, Call::Reduce, Call::Gather, Call::Scatter}) {
    EXPECT_NE(signed_as(call, 8, kInt8, kSum, 1), signed_as(call, 8, kInt8)) << traits(call).name;
  }
  for (const Call call : {Call::AllReduce, Call::ReduceScatter, Call::AllGather, Call::AlltoAll}) {
    EXPECT_EQ(signed_as(call, 8, kInt8, kSum, 1), signed_as(call, 8, kInt8)) << traits(call).name;
  }
}

TEST(Signature, ASendMeetsAReceiveOfTheSameBytes) {
  EXPECT_EQ(signed_as(Call::Send, 8, kFloat32, kSum, 1), signed_as(Call::Recv, 32, kInt8, kSum, 0));
  EXPECT_NE(signed_as(Call::Send, 8, kFloat32, kSum, 1), signed_as(Call::Recv, 9, kFloat32, kSum, 0));
}

TEST(Signature, SplitsWithDifferentColoursAgree) {
  EXPECT_EQ(signature(nccl::ask::splits(nullptr, 1, nullptr).arguments),
            signature(nccl::ask::splits(nullptr, kNoColor, nullptr).arguments));
}

TEST(Digest, OnlyItsOrderedHalfSeesASwap) {
  Digest straight;
  Digest swapped;
  straight.add(1, 11);
  straight.add(2, 22);
  swapped.add(1, 22);
  swapped.add(2, 11);
  EXPECT_NE(straight.ordered, swapped.ordered);
  EXPECT_EQ(straight.plain, swapped.plain);
}

TEST(Digest, SteppingBackUndoesAnOperation) {
  const Arguments arguments{.count = 8, .call = Call::AllGather};
  const Checkpoint before{41, {123, 456}};
  Checkpoint after{42, before.digest};
  after.digest.add(42, signature(arguments));
  EXPECT_EQ(step_back(after, arguments).position, before.position);
  EXPECT_EQ(step_back(after, arguments).digest, before.digest);
}

// Element N holds the checkpoints that a channel has after N operations, ascending.
std::vector<std::vector<Checkpoint>> checkpoints_up_to(uint64_t last) {
  live::ChannelRecord record{};
  live::TrackEntry slots[kCheckpointLevels]{};
  ChannelWriter writer{.record = &record, .checkpoints = slots};
  std::vector<std::vector<Checkpoint>> kept(last + 1);
  for (uint64_t position = 1; position <= last; ++position) {
    writer.commit(scramble(position));
    for (const live::TrackEntry& slot : slots) {
      if (slot.seal == slot.expected_seal()) kept[position].push_back({slot.position(), slot.digest});
    }
    std::ranges::sort(kept[position], {}, &Checkpoint::position);
  }
  return kept;
}

// All ranks share position 0.
uint64_t last_shared(const std::vector<Checkpoint>& one, const std::vector<Checkpoint>& other) {
  uint64_t shared = 0;
  for (const Checkpoint& mine : one) {
    for (const Checkpoint& theirs : other) {
      if (mine.position == theirs.position && mine.digest == theirs.digest) shared = mine.position;
    }
  }
  return shared;
}

void expect_shared_within_twice_the_distance(const std::vector<std::vector<Checkpoint>>& kept) {
  for (uint64_t slow = 1; slow < kept.size(); ++slow) {
    for (uint64_t fast = slow; fast < kept.size(); ++fast) {
      ASSERT_LE(slow - last_shared(kept[slow], kept[fast]), 2 * (fast - slow)) << slow << " and " << fast;
    }
  }
}

TEST(Checkpoints, RanksNApartShareOneAtMost2NBehind) {
  expect_shared_within_twice_the_distance(checkpoints_up_to(1100));
}

TEST(Checkpoints, AHeartbeatKeepsThoseThatRanksShare) {
  std::vector<std::vector<Checkpoint>> kept = checkpoints_up_to(1100);
  for (std::vector<Checkpoint>& checkpoints : kept) {
    Snapshot snapshot{.channels = {{.checkpoints = checkpoints}}};
    summarize(snapshot);
    checkpoints = snapshot.channels[0].checkpoints;
  }
  expect_shared_within_twice_the_distance(kept);
}

TEST(Checkpoints, PositionsBeyond32BitsStayInTheLastSlot) {
  for (unsigned bit = kCheckpointLevels - 1; bit < 48; ++bit) {
    EXPECT_EQ(checkpoint_level(uint64_t{1} << bit), kCheckpointLevels - 1) << bit;
  }
}

// Rank `rank` is stuck in a group that sends to, or receives from, ranks 0 to `peers` - 1.
Snapshot stuck_with_peers(int32_t rank, Flow flow, int32_t peers) {
  Snapshot snapshot{.timeout = std::chrono::seconds(60), .detail = std::make_shared<Detail>()};
  snapshot.memberships = {{.id = 0x3fa2, .size = 1 << 16, .rank = rank}};
  snapshot.channels = {{.flow = Flow::Collective, .issued = 7}};
  for (int32_t peer = 0; peer < peers; ++peer) {
    snapshot.pending.push_back({.channel = static_cast<uint32_t>(snapshot.channels.size()),
                                .position = 1,
                                .arguments = {.peer = peer},
                                .waited = std::chrono::seconds(peer)});
    snapshot.channels.push_back({.flow = flow, .peer = peer, .issued = 1, .checkpoints = {{1, {2, 3}}}});
  }
  return snapshot;
}

Snapshot summary_of(Snapshot snapshot) {
  summarize(snapshot);
  return snapshot;
}

TEST(Summary, OfASmallJobLosesOnlyTheDetail) {
  Snapshot snapshot = stuck_with_peers(0, Flow::Send, 8);
  const Snapshot summary = summary_of(snapshot);
  EXPECT_FALSE(summary.detail);
  snapshot.detail.reset();
  EXPECT_EQ(encode(summary), encode(snapshot));
}

TEST(Summary, DoesNotGrowWithTheNumberOfPeers) {
  const size_t modest = encode(summary_of(stuck_with_peers(0, Flow::Send, 512))).size();
  const Snapshot huge = summary_of(stuck_with_peers(0, Flow::Send, 1 << 15));
  // Larger ranks take a byte more to write.
  EXPECT_LT(encode(huge).size(), modest + modest / 8);
  EXPECT_TRUE(huge.partial);
}

TEST(Summary, KeepsTheCollectivesAndTheLongestWaitsWithTheirChannels) {
  const Snapshot summary = summary_of(stuck_with_peers(0, Flow::Recv, 1000));
  EXPECT_EQ(std::ranges::count(summary.channels, Flow::Collective, &Channel::flow), 1);
  ASSERT_FALSE(summary.pending.empty());
  for (const Operation& operation : summary.pending) {
    EXPECT_GE(operation.arguments.peer + summary.pending.size(), 1000U);
    EXPECT_EQ(summary.channels.at(operation.channel).peer, operation.arguments.peer);
  }
}

TEST(Summary, SendersAndReceiversMostlyKeepTheSameChannels) {
  constexpr int32_t kRanks = 256;
  std::set<std::pair<int32_t, int32_t>> sent;
  std::vector<std::pair<int32_t, int32_t>> received;
  for (int32_t rank = 0; rank < kRanks; ++rank) {
    for (const Flow flow : {Flow::Send, Flow::Recv}) {
      Snapshot snapshot = stuck_with_peers(rank, flow, kRanks);
      snapshot.pending.clear();
      for (const Channel& channel : summary_of(snapshot).channels) {
        if (channel.flow == Flow::Send) sent.emplace(rank, channel.peer);
        if (channel.flow == Flow::Recv) received.emplace_back(channel.peer, rank);
      }
    }
  }
  ASSERT_LT(received.size(), size_t{kRanks} * kRanks / 2);
  std::erase_if(received, [&](const auto& pair) { return !sent.contains(pair); });
  EXPECT_GT(received.size(), sent.size() * 3 / 4);
}

TEST(Summary, ThinsCheckpointsButKeepsThoseAtTheHeadAndTheFirstUnfinishedOperation) {
  Snapshot snapshot{.channels = {{.issued = 1000, .finished = 333}}};
  for (uint64_t position = 1; position <= 1000; ++position)
    snapshot.channels[0].checkpoints.push_back({position});
  summarize(snapshot);
  const std::vector<Checkpoint>& kept = snapshot.channels[0].checkpoints;
  EXPECT_LT(kept.size(), 32U);
  for (const uint64_t position : {333, 334, 999, 1000}) {
    EXPECT_EQ(std::ranges::count(kept, position, &Checkpoint::position), 1) << position;
  }
}

}  // namespace
}  // namespace hangtrace
