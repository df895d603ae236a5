// The analysis and the inspector's loading, on synthetic jobs.
#include <gtest/gtest.h>

#include <ctime>

#include "dump/analysis/analyze.h"
#include "dump/report/json.h"
#include "tests/unit/pointers.h"
#include "tools/benchmarks/synthetic.h"
#include "tools/inspector/input/evidence.h"

namespace hangtrace {
namespace {

using synthetic::Fault;

std::vector<Snapshot> heartbeats(const synthetic::Plan& plan) {
  const synthetic::Job job(plan);
  std::vector<Snapshot> snapshots;
  for (int32_t rank = 0; rank < plan.ranks; ++rank) {
    if (job.has_record(rank)) snapshots.push_back(job.heartbeat(rank));
  }
  return snapshots;
}

std::string json(const std::vector<Report>& jobs) { return json_report(jobs.at(0), jobs, {}); }

class EveryFault : public testing::TestWithParam<size_t> {
 protected:
  static Fault fault() { return static_cast<Fault>(GetParam()); }
};

TEST_P(EveryFault, IsFoundFromHeartbeatsAtAwkwardSizes) {
  for (const int32_t ranks : {2, 3, 7, 12, 97, 250}) {
    const synthetic::Plan plan{ranks, static_cast<uint64_t>(ranks), fault()};
    const std::vector<Snapshot> snapshots = heartbeats(plan);
    const std::vector<Report> jobs = analyze(pointers(snapshots));
    ASSERT_EQ(jobs.size(), 1U);
    EXPECT_EQ(jobs[0].verdict, synthetic::Job(plan).verdict()) << ranks;
    EXPECT_EQ(jobs[0].culprit_ranks(), synthetic::Job(plan).culprits()) << ranks;
  }
}

// Quadratic work would take 256 times as long. The margin is for caches and for other programs.
TEST_P(EveryFault, CostsLittleMoreForEachRankOfALargeJob) {
  const auto least_time = [](int32_t ranks) {
    const std::vector<Snapshot> snapshots = heartbeats({ranks, 1, fault()});
    std::clock_t least = std::numeric_limits<std::clock_t>::max();
    for (int attempt = 0; attempt < 3; ++attempt) {
      const std::clock_t start = std::clock();
      EXPECT_EQ(analyze(pointers(snapshots)).size(), 1U);
      least = std::min(least, std::clock() - start);
    }
    return least;
  };
  EXPECT_LT(least_time(16384), 16 * 8 * least_time(1024));
}

INSTANTIATE_TEST_SUITE_P(Synthetic, EveryFault, testing::Range<size_t>(0, synthetic::kFaultNames.size()));

TEST(Heartbeat, IsAsLargeInAMillionRanksAsInAThousand) {
  const auto size = [](int32_t ranks) {
    return encode(synthetic::Job({ranks, 1, Fault::Transport}).heartbeat(ranks / 2)).size();
  };
  // Larger ranks take a byte more to write.
  EXPECT_LT(size(1 << 20), size(1 << 10) + 32);
}

// Rank 3 has made an odd call and the others have gone on, so their last checkpoints alone show nothing.
TEST(CheckpointPool, GivesTheAnalysisBackWhatItTook) {
  std::vector<Snapshot> snapshots = heartbeats({64, 1, Fault::None});
  Channel& odd = snapshots[3].channels.back();
  odd.checkpoints.pop_back();
  odd.issued = odd.finished = odd.checkpoints.back().position;
  ++odd.checkpoints.back().digest.ordered;
  const std::string whole = json(analyze(pointers(snapshots)));
  ASSERT_EQ(analyze(pointers(snapshots)).at(0).culprit_ranks(), std::vector{GlobalRank{3}});

  CheckpointPool pool;
  for (Snapshot& snapshot : snapshots) pool.take_from(snapshot);
  EXPECT_EQ(json(analyze(pointers(snapshots), pool)), whole);
  EXPECT_EQ(analyze(pointers(snapshots)).at(0).verdict, Verdict::Healthy);
}

TEST(CheckpointPool, LeavesAListThatOnlyEndsLikeAnother) {
  Snapshot snapshot{
      .channels = {{.checkpoints = {{2, {5, 5}}, {4, {9, 9}}}}, {.checkpoints = {{3, {7, 7}}, {4, {9, 9}}}}}};
  CheckpointPool pool;
  pool.take_from(snapshot);
  EXPECT_EQ(pool.of(snapshot.channels[0]).front().position, 2U);
  EXPECT_EQ(pool.of(snapshot.channels[1]).front().position, 3U);
}

class InMemory : public inspector::Origin {
 public:
  InMemory(const synthetic::Plan& plan, size_t& details_read)
      : job_(plan), size_(plan.ranks), details_read_(details_read) {}

  [[nodiscard]] size_t size() const override { return size_; }
  [[nodiscard]] std::string name(size_t dump) const override { return std::to_string(dump); }
  void read(std::span<const size_t> dumps, Want want, const Take& take) override {
    if (want == Want::Detail) details_read_ += dumps.size();
    for (const size_t dump : dumps)
      take(dump,
           inspector::Reading::of(decode(encode(job_.saved(static_cast<int32_t>(dump))), want).author()));
  }

 private:
  synthetic::Job job_;
  size_t size_;
  size_t& details_read_;
};

TEST(Evidence, ReadsFromAnyOriginOnlyTheDetailThatIsAskedFor) {
  size_t details_read = 0;
  inspector::Evidence evidence(std::make_unique<InMemory>(synthetic::Plan{64, 1}, details_read));
  const Snapshot* culprit = evidence.judge().at(0).culprits.at(0).rank.snapshot;
  EXPECT_FALSE(culprit->detail);
  EXPECT_EQ(evidence.load_detail({&culprit, 1}), inspector::Evidence::Loaded::Detail);
  EXPECT_EQ(evidence.load_detail({&culprit, 1}), inspector::Evidence::Loaded::Nothing);
  EXPECT_EQ(details_read, 1U);

  const Report report = evidence.judge().at(0);
  evidence.load_stacks(report);
  EXPECT_EQ(details_read, 64U);
  for (const RankInfo& rank : report.ranks) {
    EXPECT_FALSE(rank.snapshot->detail->threads.empty());
    EXPECT_EQ(rank.snapshot->detail->history.empty(), rank.snapshot != culprit);
  }
}

}  // namespace
}  // namespace hangtrace
