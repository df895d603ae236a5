// The calls behind a mismatch in a job that runs on, whose ranks save their dumps at different moments.
#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "dump/analysis/analyze.h"
#include "tests/unit/pointers.h"

namespace hangtrace {
namespace {

using Counts = std::map<uint64_t, uint64_t>;  // by position, where it is not 1

// The ring holds nothing any more, and the checkpoints are every 1024th and the last.
Snapshot after_calls(uint64_t calls, int32_t rank, const Counts& counts, uint32_t round) {
  Channel channel{.issued = calls, .finished = calls};
  const auto detail = std::make_shared<Detail>();
  Digest digest;
  for (uint64_t position = 1; position <= calls; ++position) {
    const Arguments arguments{.count = counts.contains(position) ? counts.at(position) : 1,
                              .call = Call::AllReduce};
    digest.add(position, signature(arguments));
    if (position % 1024 == 0 || position == calls) channel.checkpoints.push_back({position, digest});
    const auto is_it = [&](const Shape& shape) { return shape.arguments.count == arguments.count; };
    if (std::ranges::none_of(detail->shapes, is_it))
      detail->shapes.push_back({.arguments = arguments, .first = position});
  }
  return {.instance = static_cast<uint64_t>(rank) + 1,
          .home = 7,
          .timeout = std::chrono::minutes(1),
          .pulse = std::chrono::milliseconds(calls),
          .round = round,
          .memberships = {{.id = 7, .size = 3, .rank = rank, .state = MemberState::Ready}},
          .channels = {channel},
          .detail = round != 0 ? detail : nullptr};
}

// Rank 2 is the odd one, and only the heartbeats share a checkpoint after the first 1024 calls.
std::vector<Snapshot> job_that_ran_on(const std::array<uint64_t, 3>& saved_after, const Counts& usual,
                                      const Counts& odd) {
  std::vector<Snapshot> snapshots;
  for (const int32_t rank : {0, 1, 2}) {
    snapshots.push_back(after_calls(saved_after.at(rank), rank, rank == 2 ? odd : usual, 1));
    snapshots.push_back(after_calls(2100 + rank, rank, rank == 2 ? odd : usual, 0));
  }
  return snapshots;
}

TEST(Pinpoint, DumpsOfDifferentMomentsGiveTheCallsOfAMismatchInHeartbeats) {
  for (const std::array<uint64_t, 3> saved_after :
       {std::array<uint64_t, 3>{1437, 1794, 1437}, {1435, 1794, 1600}, {1100, 1794, 1600}}) {
    SCOPED_TRACE(testing::PrintToString(saved_after));
    const std::vector<Snapshot> snapshots = job_that_ran_on(saved_after, {}, {{1237, 2}});
    const Report report = analyze(pointers(snapshots)).at(0);
    EXPECT_EQ(report.culprit_ranks(), std::vector{GlobalRank{2}});
    const Mismatch mismatch = report.mismatch.value_or(Mismatch{});
    ASSERT_EQ(mismatch.position, 1237U);
    EXPECT_EQ(mismatch.sides[0].operation.value_or(Operation{}).arguments.count, 1U);
    EXPECT_EQ(mismatch.sides[1].operation.value_or(Operation{}).arguments.count, 2U);
  }
}

TEST(Pinpoint, ACallThatAnOlderDumpHasYetToMakeIsNoDisagreement) {
  const std::vector<Snapshot> snapshots =
      job_that_ran_on({1100, 1794, 1600}, {{1200, 3}}, {{1200, 3}, {1237, 2}, {1238, 2}});
  const Report report = analyze(pointers(snapshots)).at(0);
  EXPECT_EQ(report.culprit_ranks(), std::vector{GlobalRank{2}});
  const Mismatch mismatch = report.mismatch.value_or(Mismatch{});
  EXPECT_EQ(mismatch.position, 0U);
  EXPECT_EQ(mismatch.differed, 2048U);
}

}  // namespace
}  // namespace hangtrace
