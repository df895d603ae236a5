#include <gmock/gmock.h>

#include <deque>
#include <random>
#include <set>

#include "dump/analysis/grouping.h"

namespace hangtrace {
namespace {

using namespace std::chrono_literals;
using testing::UnorderedElementsAre;

struct Node {
  uint64_t clock = 0;
  Duration error{};  // of its wall clock
};

// In true time. A run that never works is stuck in creating its communicator.
struct Life {
  Duration began{};
  Duration works{};
  Duration hangs = 2min;
};

// Runs under NCCL_COMM_ID. A process is called by its run's letter and its rank.
class Restarts : public testing::Test {
 protected:
  void add(char run, int32_t rank, Node node, Life life) {
    const Duration started = static_cast<int64_t>(node.clock) * 100h + life.began;
    const bool joined = life.works > 0s;
    snapshots_.push_back({.instance = scramble(snapshots_.size() + 1),
                          .host = run + std::to_string(rank),
                          .timeout = 60s,
                          .clock = node.clock,
                          .started = started,
                          .pulse = started + life.works + life.hangs,
                          .started_wall = std::chrono::years(50) + life.began + node.error,
                          .memberships = {{.id = 7,
                                           .size = 4,
                                           .rank = rank,
                                           .state = joined ? MemberState::Ready : MemberState::Creating,
                                           .reused_id = true}},
                          .channels = {{.quiet = life.hangs}}});
  }

  void add_run(char run, const std::vector<Node>& nodes, Life life) {
    for (size_t rank = 0; rank < nodes.size(); ++rank) {
      add(run, static_cast<int32_t>(rank), nodes[rank], life);
      life.began += 3s;
    }
  }

  [[nodiscard]] std::vector<std::string> jobs() const {
    std::vector<const Snapshot*> pointers;
    pointers.reserve(snapshots_.size());
    for (const Snapshot& snapshot : snapshots_) pointers.push_back(&snapshot);
    std::vector<std::string> found;
    for (const auto& job : group_into_jobs(pointers)) {
      std::set<std::string> names;
      for (const ProcessSnapshots& process : job) names.insert(process.latest->host);
      found.emplace_back();
      for (const std::string& name : names) found.back() += name;
    }
    return found;
  }

  std::deque<Snapshot> snapshots_;
};

constexpr Node kRight{1};
constexpr Node kAhead{2, 1h};
constexpr Node kBehind{3, -1h};

TEST_F(Restarts, OneRunIsOneJobWhateverTheClocksSay) {
  add_run('a', {kRight, kAhead, kBehind}, {0s, 5min});
  EXPECT_THAT(jobs(), UnorderedElementsAre("a0a1a2"));
}

TEST_F(Restarts, DoNotMixWhenClocksAreAnHourApart) {
  // With the third period, the wall clocks put a node's processes exactly into the next run.
  for (const Duration period : {5min, 40min, 60min, 90min, 600min}) {
    snapshots_.clear();
    for (const int run : {0, 1, 2})
      add_run(static_cast<char>('a' + run), {kRight, kAhead, kBehind, kAhead}, {run * period, period - 3min});
    EXPECT_THAT(jobs(), testing::ElementsAre("a0a1a2a3", "b0b1b2b3", "c0c1c2c3")) << period / 1min;
  }
}

TEST_F(Restarts, ANodeThatHasNotComeBackStaysInItsOldRun) {
  for (const Duration restart : {10min, 60min}) {
    snapshots_.clear();
    add_run('a', {kRight, kAhead}, {0s, 5min});
    add('b', 0, kRight, {restart, 0s, 5min});
    EXPECT_THAT(jobs(), UnorderedElementsAre("a0a1", "b0"));
  }
}

TEST_F(Restarts, AReplacementNodeJoinsTheRunThatWorkedAsLong) {
  add_run('a', {kRight, kAhead}, {0s, 20min});
  add_run('b', {kRight, kBehind}, {25min, 7min});
  EXPECT_THAT(jobs(), UnorderedElementsAre("a0a1", "b0b1"));
}

TEST_F(Restarts, ANodeThatFitsTwoRunsJoinsNeither) {
  add_run('a', {kRight, kAhead}, {0s, 7min});
  add_run('b', {kRight, kBehind}, {25min, 7min});
  for (const std::string& job : jobs()) EXPECT_EQ(job.size(), 2) << job;
}

TEST_F(Restarts, LikeRunsOnChangingNodesAreToldApartByRightClocks) {
  add_run('a', {{1}, {3}}, {0min, 7min});
  add_run('b', {{1}, {2}}, {10min, 7min});
  add_run('c', {{4}, {2}}, {20min, 7min});
  add_run('d', {{5}, {6}}, {30min, 7min});
  EXPECT_THAT(jobs(), testing::ElementsAre("a0a1", "b0b1", "c0c1", "d0d1"));
}

TEST_F(Restarts, ALateNodeAndOneThatWasCutOffStayInTheirRun) {
  add_run('a', {kRight, kAhead, kBehind}, {0s, 5min});
  add('b', 0, kRight, {10min, 30min});
  add('b', 1, kAhead, {20min, 20min});
  add('b', 2, kBehind, {10min, 12min, 0s});
  EXPECT_THAT(jobs(), UnorderedElementsAre("a0a1a2", "b0b1b2"));
}

TEST_F(Restarts, ALongCrashLoopAndAThousandNodesStayWhole) {
  for (const auto& [runs, nodes] : {std::pair(100, 16), std::pair(3, 1000)}) {
    snapshots_.clear();
    for (int run = 0; run < runs; ++run) {
      for (int node = 0; node < nodes; ++node)
        add(static_cast<char>(run), node, {static_cast<uint64_t>(node + 1), (node % 3 - 1) * 1h},
            {run * 10min, 7min});
    }
    const std::vector<std::string> found = jobs();
    ASSERT_EQ(found.size(), runs);
    for (const std::string& job : found) EXPECT_EQ(job.size(), found.front().size());
  }
}

TEST_F(Restarts, RandomHistoriesOnTheSameNodesComeOutWhole) {
  for (unsigned seed = 0; seed < 2000; ++seed) {
    std::mt19937 random(seed);
    const auto up_to = [&](Duration most) { return static_cast<int64_t>(random() % (most / 1s)) * 1s; };
    snapshots_.clear();
    std::vector<Node> nodes;
    for (uint64_t clock = 1; clock <= 4; ++clock) nodes.push_back({clock, up_to(2h) - 1h});
    std::vector<std::string> expected;
    Duration now{};
    for (char run = 'a', last = static_cast<char>('b' + random() % 5); run <= last; ++run) {
      const Life life{now, 1s + up_to(seed % 2 == 0 ? 3min : 180min), 1min + up_to(10min)};
      add_run(run, nodes, life);
      expected.push_back({run, '0', run, '1', run, '2', run, '3'});
      now += life.works + life.hangs + 15s + up_to(5min);
    }
    ASSERT_EQ(jobs(), expected) << "seed " << seed;
  }
}

}  // namespace
}  // namespace hangtrace
