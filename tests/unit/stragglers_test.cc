// Lateness and bandwidth, on jobs whose every time is chosen.
#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "dump/analysis/analyze.h"
#include "dump/report/places.h"
#include "tools/inspector/verbs/stragglers/output.h"

namespace hangtrace::inspector::stragglers {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr Duration kTransfer = 50us;
constexpr uint8_t kFloat32 = 7;
constexpr size_t kWorld = 0;

// Each rank has a clock, which computing and waiting advance.
class Model {
 public:
  explicit Model(int ranks) : snapshots(ranks), now_(ranks) {
    std::vector<int> all(ranks);
    std::iota(all.begin(), all.end(), 0);
    for (const int rank : all) {
      snapshots[rank] = {.instance = rank + 1U,
                         .host = "node",
                         .launcher_rank = rank,
                         .timeout = 60s,
                         .clock = rank + 1U,
                         .detail = std::make_shared<Detail>()};
      for (uint32_t line = 1; line <= 3; ++line)
        snapshots[rank].detail->sites.push_back({line, {.python = {{.file = "train.py", .line = line}}}});
    }
    group(all);
  }

  size_t group(const std::vector<int>& ranks) {
    groups_.push_back(ranks);
    for (int32_t place = 0; const int rank : ranks) {
      snapshots[rank].memberships.push_back({.id = groups_.size(),
                                             .size = static_cast<int32_t>(ranks.size()),
                                             .rank = place++,
                                             .device = 0,
                                             .state = MemberState::Ready});
    }
    return groups_.size() - 1;
  }

  void compute(int rank, Duration time) { now_[rank] += time; }

  // `finish` gives a rank's own transfer time.
  template <class Finish>
  void meet(size_t group, Call call, uint64_t count, Finish finish) {
    Duration last{};
    for (const int rank : groups_[group]) last = std::max(last, now_[rank]);
    for (const int rank : groups_[group])
      record(rank, group, {count, 0, call, kFloat32}, last + finish(rank));
  }
  void sum(size_t group = kWorld) {
    meet(group, Call::AllReduce, 256, [](int) { return kTransfer; });
  }

  // From rank 0 along a chain, with buffers: a rank waits only for those before it.
  void broadcast(Duration hop = kTransfer) {
    Duration there{};
    for (const int rank : groups_[kWorld]) {
      there = std::max(there + (rank == 0 ? 0s : hop), now_[rank]) + 5us;
      record(rank, kWorld, {256, 0, Call::Broadcast, kFloat32}, there);
    }
  }

  void pass(int from, int to) {
    record(from, kWorld, {256, to, Call::Send, kFloat32}, now_[from] + 5us);
    record(to, kWorld, {256, from, Call::Recv, kFloat32}, std::max(now_[from], now_[to]) + kTransfer);
  }

  Operation& last(int rank) { return snapshots[rank].detail->history.back(); }

  Study study(size_t samples = Timings::kSamples) {
    std::vector<const Snapshot*> all;
    all.reserve(snapshots.size());
    for (const Snapshot& snapshot : snapshots) all.push_back(&snapshot);
    report_ = analyze(all).at(0);
    Timings timings(report_, site_text, samples);
    for (const Snapshot& snapshot : snapshots) timings.add(snapshot);
    return stragglers::study(report_, timings, 100us);
  }

  std::vector<Snapshot> snapshots;
  uint32_t site = 1;
  uint64_t stream = 1;

 private:
  void record(int rank, size_t group, Arguments arguments, Duration end) {
    Snapshot& snapshot = snapshots[rank];
    const auto membership = static_cast<uint32_t>(
        std::ranges::find(snapshot.memberships, group + 1, &Membership::id) - snapshot.memberships.begin());
    const Flow flow = traits(arguments.call).flow;
    auto channel = std::ranges::find_if(snapshot.channels, [&](const Channel& one) {
      return one.membership == membership && one.flow == flow && one.peer == arguments.peer;
    });
    if (channel == snapshot.channels.end())
      channel = snapshot.channels.insert(channel, {membership, flow, arguments.peer});
    channel->finished = ++channel->issued;
    const uint64_t id = snapshot.detail->history.size() + 1;
    snapshot.detail->history.push_back({.id = id,
                                        .launch = id,
                                        .channel = static_cast<uint32_t>(channel - snapshot.channels.begin()),
                                        .position = channel->issued,
                                        .arguments = arguments,
                                        .stream = stream,
                                        .site = site,
                                        .gpu = GpuState::Finished,
                                        .age = 1h - now_[rank],
                                        .gpu_time = end - now_[rank]});
    now_[rank] = end;
  }

  std::vector<Duration> now_;
  std::vector<std::vector<int>> groups_;
  Report report_;
};

void repeat(int times, const std::function<void(int)>& step) {
  for (int i = 0; i < times; ++i) step(i);
}

auto are(auto... ranks) { return ElementsAre(GlobalRank{ranks}...); }

const LateRank& entry(const Study& found, int rank) {
  return found.ranks.at(
      std::ranges::find(found.ranks, GlobalRank{rank}, [](const LateRank& one) { return one.rank->label; }) -
      found.ranks.begin());
}

std::vector<std::string_view> codes(const Study& found) {
  std::vector<std::string_view> all(found.gaps.size());
  std::ranges::transform(found.gaps, all.begin(), &Gap::code);
  return all;
}

Model with_a_slow_rank(int ranks, int steps) {
  Model job(ranks);
  repeat(steps, [&](int) {
    job.compute(1, 10ms);
    job.site = 2;
    job.sum();
    job.site = 3;
    job.sum();
  });
  return job;
}

TEST(Stragglers, NamesTheRankItsDelayAndItsCallSite) {
  for (const int ranks : {2, 3, 8}) {
    Model job = with_a_slow_rank(ranks, 21);
    const Study found = job.study();
    EXPECT_EQ(found.pattern, Pattern::SameRank);
    ASSERT_THAT(found.stragglers, are(1));
    EXPECT_EQ(found.ranks[0].late.times, 20U);  // the first call connects
    EXPECT_NEAR(found.ranks[0].late.median.count(), 0.010, 1e-5);
    ASSERT_EQ(found.ranks[0].sites.size(), 1U);
    EXPECT_EQ(found.ranks[0].sites[0].site, "train.py:2");
  }
}

TEST(Stragglers, NamesNobodyFromAFewCollectives) {
  EXPECT_EQ(with_a_slow_rank(3, 4).study().pattern, Pattern::Unknown);
}

TEST(Stragglers, NamesHalfTheRanksIfTheyAreAllLate) {
  Model job(4);
  repeat(30, [&](int) {
    job.compute(2, 5ms);
    job.compute(3, 5ms);
    job.sum();
  });
  EXPECT_THAT(job.study().stragglers, are(2, 3));
}

TEST(Stragglers, DoesNotCallEveryoneLateBecauseOneRankIsEarly) {
  Model job(4);
  repeat(30, [&](int) {
    for (const int rank : {1, 2, 3}) job.compute(rank, 5ms);
    job.sum();
  });
  EXPECT_EQ(job.study().pattern, Pattern::OnTime);
}

TEST(Stragglers, NamesNobodyForJitterThatAllRanksShare) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const int ranks = 2 + static_cast<int>(seed % 7);
    Model job(ranks);
    repeat(200, [&](int) {
      repeat(ranks, [&](int rank) {
        job.compute(rank, Duration(static_cast<int64_t>(std::lognormal_distribution(13.0, 1.5)(random))));
      });
      job.sum();
    });
    EXPECT_EQ(job.study().pattern, Pattern::NoPattern) << seed;
  }
}

TEST(Stragglers, FindsRareLongDelaysAmongFrequentShortOnes) {
  Model job(4);
  repeat(1000, [&](int step) {
    job.compute(step % 4, 500us);
    if (step % 100 == 50) job.compute(3, 200ms);
    job.sum();
  });
  EXPECT_THAT(job.study().stragglers, are(3));
}

TEST(Stragglers, IgnoresADelayThatCostsNextToNothing) {
  Model job(3);
  repeat(50, [&](int) {
    repeat(3, [&](int rank) { job.compute(rank, rank == 1 ? 1001ms : 1000ms); });
    job.sum();
  });
  EXPECT_EQ(job.study().pattern, Pattern::OnTime);
}

TEST(Stragglers, DoesNotTakeFinishingEarlyForArrivingLate) {
  Model job(4);
  repeat(50, [&](int) {
    job.meet(kWorld, Call::AllReduce, 256, [](int rank) { return rank == 0 ? 6ms : 11ms; });
  });
  EXPECT_EQ(job.study().pattern, Pattern::OnTime);
}

TEST(Stragglers, LeavesOutTheFirstUseOfEachSize) {
  Model job(3);
  repeat(20, [&](int step) {
    job.compute(1, 1s);
    job.meet(kWorld, Call::AllReduce, 1U << step, [](int) { return kTransfer; });
    repeat(3, [&](int rank) {
      job.snapshots[rank].detail->shapes.push_back({0, job.last(rank).arguments, 1, job.last(rank).position});
    });
    job.sum();
  });
  EXPECT_THAT(job.study().ranks, IsEmpty());
}

// Rank 2 holds up rank 1, which then holds up rank 0.
Model chain(const std::function<void(Model&)>& after_the_wait) {
  Model job(3);
  const size_t back = job.group({1, 2});
  const size_t front = job.group({0, 1});
  repeat(30, [&](int) {
    job.compute(2, 10ms);
    job.stream = 2;
    job.sum(back);
    after_the_wait(job);
    job.stream = 1;
    job.sum(front);
    job.sum();
  });
  return job;
}

TEST(Stragglers, BlamesTheEndOfAChainNotTheRankThatPassesTheDelayOn) {
  Model job = chain([](Model&) {});
  const Study found = job.study();
  EXPECT_THAT(found.stragglers, are(2));
  EXPECT_EQ(entry(found, 1).late.times, 0U);
  EXPECT_EQ(entry(found, 1).held_up, 29U);
}

TEST(Stragglers, DoesNotDecideWhereTheWaitElsewhereWasNotTimed) {
  Model job = chain([](Model& so_far) { so_far.last(1).gpu_time = {}; });
  const Study found = job.study();
  EXPECT_EQ(found.pattern, Pattern::Unknown);
  EXPECT_EQ(entry(found, 1).undecided, 29U);
  EXPECT_THAT(codes(found), ElementsAre("budget"));
}

TEST(Stragglers, DoesNotClearAJobWhoseSlowRankHasNoHistory) {
  Model job = chain([](Model&) {});
  job.snapshots[2].detail.reset();
  const Study found = job.study();
  EXPECT_EQ(found.pattern, Pattern::Unknown);
  EXPECT_THAT(codes(found), ElementsAre("no-history"));
}

TEST(Stragglers, DoesNotDecideOnARankWhoseGraphsMayHaveWaited) {
  Model job = with_a_slow_rank(3, 30);
  job.snapshots[1].memberships[0].captured = true;
  const Study found = job.study();
  EXPECT_EQ(found.pattern, Pattern::Unknown);
  EXPECT_THAT(codes(found), ElementsAre("graphs"));
}

TEST(Stragglers, ExcusesAWaitThatWasLaunchedEarlierOnAnotherStream) {
  Model job(3);
  const size_t back = job.group({1, 2});
  const size_t front = job.group({0, 1});
  repeat(30, [&](int) {
    job.compute(2, 10ms);
    job.stream = 2;
    job.sum(back);
    job.compute(1, -10ms);  // its other stream goes on meanwhile
    job.stream = 1;
    job.sum(front);
    job.compute(1, 10ms);
    job.sum(front);
    job.sum();
  });
  EXPECT_THAT(job.study().stragglers, are(2));
}

TEST(Stragglers, DoesNotBlameARootThatNeedNotWait) {
  Model job(3);
  repeat(30, [&](int) {
    job.broadcast(5ms);
    job.sum();
  });
  EXPECT_EQ(job.study().pattern, Pattern::OnTime);
}

TEST(Stragglers, FindsARankThatIsLateForABroadcastWhereverItIsInTheChain) {
  for (const int slow : {0, 1, 4}) {
    Model job(5);
    repeat(30, [&](int) {
      job.compute(slow, 10ms);
      job.site = 2;
      job.broadcast();
      job.site = 3;
      job.sum();
    });
    const Study found = job.study();
    ASSERT_THAT(found.stragglers, are(slow));
    // Nobody waits in the broadcast for the last of the chain.
    EXPECT_EQ(found.ranks[0].sites.at(0).site, slow == 4 ? "train.py:3" : "train.py:2");
  }
}

TEST(Stragglers, DoesNotBlameTheStagesOfAPipeline) {
  Model job(4);
  repeat(30, [&](int) {
    repeat(4, [&](int stage) {
      job.compute(stage, 5ms);
      if (stage < 3) job.pass(stage, stage + 1);
    });
    job.sum();
  });
  const Study found = job.study();
  EXPECT_EQ(found.pattern, Pattern::OnTime);
  EXPECT_THAT(codes(found), ElementsAre("point-to-point"));
}

TEST(Stragglers, ComparesNothingWhereOnlyAFewRanksAreTimed) {
  Model job(8);
  repeat(30, [&](int) {
    repeat(7, [&](int rank) { job.compute(rank + 1, 5ms); });
    job.sum();
    repeat(6, [&](int rank) { job.last(rank + 2).gpu_time = {}; });
  });
  const Study found = job.study();
  EXPECT_EQ(found.compared, 0U);
  EXPECT_THAT(found.bandwidths, IsEmpty());
}

TEST(Stragglers, CountsAGroupOnceAndOnlyIfItIsOnOneStream) {
  for (const uint64_t second_stream : {1, 2}) {
    Model job(3);
    repeat(21, [&](int) {
      job.compute(1, 10ms);
      job.sum();
      job.sum();
      for (Snapshot& snapshot : job.snapshots) {
        OperationList& history = snapshot.detail->history;
        const Operation first = history.at(history.size() - 2);
        history.back().launch = first.launch;
        history.back().gpu_time = first.gpu_time;
        history.back().stream = second_stream;
      }
    });
    const Study found = job.study();
    ASSERT_EQ(found.compared, second_stream == 1 ? 20U : 0U);
    if (second_stream == 2) continue;
    EXPECT_EQ(found.ranks.at(0).late.times, 20U);
    EXPECT_EQ(found.bandwidths.at(0).bytes, 2048U);
  }
}

TEST(Stragglers, KeepsOnlyTheNewestWhenMemoryIsShort) {
  Model job = with_a_slow_rank(3, 100);
  const Study found = job.study(3 * 40);
  EXPECT_EQ(found.compared, 40U);
  EXPECT_THAT(found.stragglers, are(1));
  EXPECT_THAT(codes(found), ElementsAre("oldest-dropped"));
}

TEST(Stragglers, PrintsNamesAsText) {
  Model job = with_a_slow_rank(3, 30);
  for (Snapshot& snapshot : job.snapshots)
    snapshot.host = snapshot.detail->sites[1].stack.python[0].file = "a\x1b[2J\n\xff";
  const Study found = job.study();
  const std::string text = plain_text(found, 8, {});
  EXPECT_THAT(text, testing::HasSubstr("a?[2J??:2"));
  EXPECT_EQ(text.find_first_of("\x1b\xff"), std::string::npos);
  EXPECT_THAT(json_text(found, {}, {}), testing::HasSubstr(R"("host":"a\u001b[2J\n\ufffd")"));
}

TEST(Bandwidth, FollowsNcclTestsAndLeavesOutTheWaiting) {
  for (const auto& [call, algorithm, bus] :
       {std::tuple(Call::AllReduce, 4e9, 6e9), std::tuple(Call::AllGather, 16e9, 12e9),
        std::tuple(Call::ReduceScatter, 16e9, 12e9), std::tuple(Call::AlltoAll, 16e9, 12e9),
        std::tuple(Call::Broadcast, 4e9, 4e9), std::tuple(Call::Reduce, 4e9, 4e9)}) {
    Model job(4);
    repeat(5, [&](int) {
      job.compute(call == Call::Reduce ? 0 : 2, 50ms);
      job.meet(kWorld, call, 1'000'000, [](int) { return 1ms; });
    });
    const Bandwidth found = job.study().bandwidths.at(0);
    EXPECT_NEAR(found.algorithm(), algorithm, 1e4);
    EXPECT_NEAR(found.bus(), bus, 1e4);
    EXPECT_EQ(found.approximate, traits(call).rooted || call == Call::AlltoAll);
  }
}

TEST(Bandwidth, NamesTheSlowestCommunicatorWhoseRanksAreNoStragglers) {
  Model job(6);
  const size_t groups[] = {job.group({0, 1}), job.group({2, 3}), job.group({4, 5})};
  repeat(30, [&](int) {
    for (const size_t group : groups)
      job.meet(group, Call::AllReduce, 256, [&](int) { return group == groups[1] ? 9ms : 1ms; });
    job.sum();
  });
  const Study found = job.study();
  EXPECT_EQ(found.pattern, Pattern::OnTime);
  EXPECT_EQ(found.bandwidths.at(0).slowest, groups[1] + 1);
  EXPECT_NEAR(found.bandwidths.at(0).slowest_time.count(), 0.009, 1e-6);
}

}  // namespace
}  // namespace hangtrace::inspector::stragglers
