// The smallest snapshots that show what the properties have found.
#include <gtest/gtest.h>

#include "dump/analysis/analyze.h"

namespace hangtrace {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kWorld = 1;
constexpr uint64_t kPair = 2;
constexpr uint64_t kOtherPair = 3;

// A rank alone on its node, in a job whose timeout is a minute.
struct Rank : Snapshot {
  Rank(int32_t rank, int32_t size)
      : Snapshot{
            .instance = 100U + rank, .launcher_rank = rank, .timeout = 60s, .clock = 1U + rank, .pulse = 1h} {
    join(kWorld, rank, size);
  }

  // Each communicator has one channel, for collectives, with the index of its membership.
  uint32_t join(uint64_t id, int32_t rank, int32_t size) {
    const auto index = static_cast<uint32_t>(memberships.size());
    memberships.push_back({.id = id, .size = size, .rank = rank, .device = 0, .state = MemberState::Ready});
    channels.push_back({.membership = index, .quiet = 1h});
    return index;
  }

  // The call is pending if it is its communicator's oldest unfinished one.
  void call(uint32_t index, uint64_t launch, GpuState gpu, Duration age, uint64_t count = 8) {
    Channel& channel = channels[index];
    const Arguments arguments{.count = count, .call = Call::AllReduce};
    Checkpoint head = channel.checkpoints.empty() ? Checkpoint{} : channel.checkpoints.back();
    head.digest.add(head.position = ++channel.issued, signature(arguments));
    channel.checkpoints.push_back(head);
    channel.quiet = age;
    if (gpu == GpuState::Finished) channel.finished = channel.issued;
    if (channel.issued != channel.finished + 1) return;
    pending.push_back({.id = launch,
                       .launch = launch,
                       .channel = index,
                       .position = channel.issued,
                       .arguments = arguments,
                       .stream = launch,
                       .gpu = gpu,
                       .age = age,
                       .waited = age});
  }
};

Report judge(std::initializer_list<const Snapshot*> snapshots, const Occasion& occasion = {}) {
  return analyze({snapshots.begin(), snapshots.size()}, {}, in_turn, occasion).at(0);
}

// All heartbeats have stopped by then.
const Occasion kAfterAKill{.wall_clock = 2h};

void expect(const Report& report, Verdict verdict, const std::vector<int>& culprits) {
  std::vector<int> blamed;
  for (const GlobalRank rank : report.culprit_ranks()) blamed.push_back(static_cast<int>(rank));
  EXPECT_EQ(name(report.verdict), name(verdict));
  EXPECT_EQ(blamed, culprits);
}

TEST(Casualty, IsDeadAndNotStalledIfItsGpuWasMerelyBusy) {
  Rank waiter(0, 2), killed(1, 2);
  waiter.call(0, 1, GpuState::Reached, 90s);
  killed.call(0, 1, GpuState::Queued, 20s);
  waiter.sightings = {{killed.instance, true, 70s}};
  expect(judge({&waiter, &killed}), Verdict::Dead, {1});
}

TEST(Casualty, StaysStalledIfItWasKilledAfterTheTimeout) {
  Rank waiter(0, 2), killed(1, 2);
  waiter.call(0, 1, GpuState::Reached, 90s);
  killed.call(0, 1, GpuState::Queued, 80s);
  waiter.sightings = {{killed.instance, true, 10s}};
  expect(judge({&waiter, &killed}), Verdict::DeviceStall, {1});
}

TEST(Casualty, HasBeenSilentForLongerThanItsExitedNeighbourShows) {
  Rank waiter(0, 3), frozen(1, 3), neighbour(2, 3);
  waiter.call(waiter.join(kPair, 0, 2), 1, GpuState::Reached, 90s);
  frozen.call(frozen.join(kPair, 1, 2), 1, GpuState::Reached, 1s);
  neighbour.clock = frozen.clock;
  neighbour.pulse = frozen.pulse + 2s;
  neighbour.exited = true;
  waiter.sightings = {{frozen.instance, false, 89s}};
  expect(judge({&waiter, &frozen, &neighbour}), Verdict::Unresponsive, {1});
}

TEST(Casualty, IsNotBlamedForAnOldWaitInWhatItsPeersHaveFinished) {
  Rank idle(0, 2), cut_off(1, 2);
  idle.call(0, 1, GpuState::Finished, 80s);
  cut_off.call(0, 1, GpuState::Reached, 90s);
  idle.sightings = {{cut_off.instance, false, 85s}};
  expect(judge({&idle, &cut_off}), Verdict::Healthy, {});
  idle.call(0, 2, GpuState::Reached, 70s);
  expect(judge({&idle, &cut_off}), Verdict::Unresponsive, {1});
}

TEST(Casualty, IsNeededUnlessItOutlivedTheLastArrival) {
  Rank first(0, 3), last(1, 3), silent(2, 3);
  first.call(0, 1, GpuState::Reached, 220s);
  last.call(0, 1, GpuState::Reached, 130s);
  silent.call(0, 1, GpuState::Reached, 70s);
  first.sightings = {{silent.instance, false, 45s}};
  expect(judge({&first, &last, &silent}), Verdict::Unresponsive, {2});
  silent.pending.front().waited = 170s;
  expect(judge({&first, &last, &silent}), Verdict::Transport, {});
}

TEST(Casualty, ThatHasOnlyJustFinishedCameLast) {
  Rank waiter(0, 2), thawed(1, 2);
  waiter.call(0, 1, GpuState::Reached, 80s);
  thawed.call(0, 1, GpuState::Finished, 0s);
  waiter.sightings = {{thawed.instance, false, 8s}};
  expect(judge({&waiter, &thawed}), Verdict::Unresponsive, {1});
}

TEST(Casualty, KeepsItsWitnessWhoseHeartbeatsHaveOnlyJustStopped) {
  Rank waiter(0, 3), dead(1, 3), witness(2, 3);
  waiter.call(0, 1, GpuState::Reached, 40s);
  dead.call(0, 1, GpuState::Reached, 2s);
  dead.gone = true;
  dead.died = dead.pulse;
  witness.clock = dead.clock;
  waiter.sightings = {{dead.instance, true, 38s}, {witness.instance, false, 38s, witness.pulse, true}};
  expect(judge({&waiter, &dead, &witness}), Verdict::Dead, {1});
}

TEST(Casualty, IsNotOutrankedByTheSilenceOfItsNode) {
  Rank waiter(0, 4), dead(1, 4), neighbour(2, 4);
  waiter.call(0, 1, GpuState::Reached, 90s);
  dead.call(0, 1, GpuState::Reached, 2s);
  dead.gone = true;
  neighbour.clock = dead.clock;
  waiter.sightings = {{dead.instance, true, 88s}, {neighbour.instance, false, 88s}};
  expect(judge({&waiter, &dead, &neighbour}), Verdict::Unknown, {});
}

TEST(Casualty, DoesNotMakeAnotherLateByDyingEarlyInAWait) {
  Rank late(0, 4), dead(1, 4), victim(2, 4), unheard(3, 4);
  late.call(0, 1, GpuState::Reached, 1s);
  dead.call(0, 1, GpuState::Reached, 4500ms);
  victim.call(0, 1, GpuState::Reached, 5500ms);
  unheard.call(0, 1, GpuState::Reached, 100ms);
  dead.gone = victim.gone = true;
  late.clock = victim.clock;
  victim.memberships.front().error = 6;
  late.sightings = {{dead.instance, true, 3s}, {victim.instance, true, 500ms}};
  expect(judge({&late, &dead, &victim, &unheard}), Verdict::Unknown, {});
}

// A wait of ten seconds, and a rank that had stood still for as long when that was two seconds old.
struct Standstill : testing::Test {
  Standstill() {
    waiter.call(0, 1, GpuState::Reached, 10s);
    still.channels.front().quiet = 10s;
    still.pulse -= 8s;
    third.pulse -= 8s;
  }
  [[nodiscard]] Report report() const { return judge({&waiter, &still, &third}, kAfterAKill); }

  Rank waiter{0, 3}, still{1, 3}, third{2, 3};
};

TEST_F(Standstill, IsBlamedIfTheWaitCanBeForNobodyElse) {
  third.call(0, 1, GpuState::Reached, 9s);
  third.pulse = waiter.pulse;
  expect(report(), Verdict::Missing, {1});
}

TEST_F(Standstill, MayHaveEndedIfAnotherRankIsAbsentToo) {
  third.channels.front().quiet = 1s;
  expect(report(), Verdict::Unknown, {});
}

TEST_F(Standstill, MayHaveEndedIfARankThatHadComeIsNoLongerHeard) {
  third.call(0, 1, GpuState::Reached, 1s);
  expect(report(), Verdict::Unknown, {});
  third.gone = true;
  expect(report(), Verdict::Unknown, {});
}

TEST_F(Standstill, IsBlamedBesideOthersOnceItIsSeenToOutlastAUsualWait) {
  third.channels.front().quiet = 10s;
  expect(report(), Verdict::Unknown, {});
  still.pulse += 6s;
  expect(report(), Verdict::Missing, {1});
  third.pulse += 6s;
  expect(report(), Verdict::Missing, {1, 2});
  waiter.usual_waits = {{0, 9s}};
  expect(report(), Verdict::Unknown, {});
}

TEST(Round, BlamesNoRankWhoseDumpIsOlderThanMostOfTheWait) {
  Rank waiter(0, 2), peer(1, 2);
  waiter.call(0, 1, GpuState::Reached, 90s);
  waiter.round = peer.round = 1;
  peer.channels.front().quiet = 85s;
  expect(judge({&waiter, &peer}), Verdict::Missing, {1});
  peer.channels.front().quiet = 10s;
  expect(judge({&waiter, &peer}), Verdict::Unknown, {});

  Rank later = waiter;
  later.pulse += 10s;
  later.sightings = {{peer.instance, false, 90s}};
  later.round = peer.round = 0;
  expect(judge({&waiter, &later, &peer}), Verdict::Unresponsive, {1});
}

TEST(Progress, IsNotShownByAPeerThatFinishedAndExited) {
  Rank waiter(0, 2), peer(1, 2);
  waiter.call(0, 1, GpuState::Reached, 10min);
  peer.call(0, 1, GpuState::Finished, 1s);
  peer.exited = true;
  const Report report = judge({&waiter, &peer});
  expect(report, Verdict::Transport, {});
  EXPECT_TRUE(report.provisional);
}

TEST(Progress, IsShownByALateArrivalOnlyIfEveryRankIsHeard) {
  Rank waiter(0, 3), late(1, 3), third(2, 3);
  waiter.call(waiter.join(kPair, 0, 2), 1, GpuState::Reached, 10min);
  late.call(late.join(kPair, 1, 2), 1, GpuState::Reached, 1s);
  expect(judge({&waiter, &late, &third}), Verdict::Healthy, {});
  expect(judge({&waiter, &late}), Verdict::Unknown, {});
}

TEST(Cycle, LeavesOutARankThatLacksNobodyAndThatNobodyLacks) {
  Rank skipper(0, 3), partner(1, 3), bystander(2, 3);
  for (Rank* rank : {&skipper, &partner, &bystander}) rank->call(0, 1, GpuState::Reached, 90s);
  skipper.join(kPair, 0, 2);
  partner.call(partner.join(kPair, 1, 2), 1, GpuState::Reached, 90s);
  expect(judge({&skipper, &partner, &bystander}), Verdict::Deadlock, {0, 1});
}

TEST(Cycle, LeavesOutARankThatItReachesOnlyThroughAStartedGroup) {
  Rank culprit(0, 3), partner(1, 3), bystander(2, 3);
  for (Rank* rank : {&culprit, &partner, &bystander}) rank->call(0, 1, GpuState::Reached, 90s);
  culprit.join(kPair, 0, 2);
  partner.call(partner.join(kPair, 1, 2), 1, GpuState::Reached, 90s);
  partner.pending.front().host = partner.pending.back().host = HostState::Entered;
  culprit.join(kOtherPair, 0, 2);
  bystander.call(bystander.join(kOtherPair, 1, 2), 1, GpuState::Reached, 90s);
  expect(judge({&culprit, &partner, &bystander}), Verdict::Deadlock, {0, 1});
}

TEST(Cycle, RunsThroughThePartOfAGroupThatIsQueuedUnseen) {
  Rank first(0, 2), second(1, 2);
  first.join(kOtherPair, 0, 2);
  first.call(first.join(kPair, 0, 2), 1, GpuState::Reached, 90s);
  const uint32_t blocked = second.join(kOtherPair, 1, 2);
  second.call(blocked, 1, GpuState::Reached, 90s);
  second.call(blocked, 2, GpuState::Reached, 90s);
  second.call(second.join(kPair, 1, 2), 2, GpuState::Reached, 90s);
  expect(judge({&first, &second}), Verdict::Deadlock, {0, 1});
}

TEST(PartialHeartbeat, DoesNotShowThatAWholeGroupHasMet) {
  Rank first(0, 2), second(1, 2);
  for (Rank* rank : {&first, &second}) rank->call(0, 1, GpuState::Reached, 90s);
  expect(judge({&first, &second}), Verdict::Transport, {});
  second.partial = true;
  expect(judge({&first, &second}), Verdict::Unknown, {});
}

TEST(PartialHeartbeat, DoesNotShowThatWhatItLeftOutIsQueued) {
  Rank first(0, 2), second(1, 2);
  for (Rank* rank : {&first, &second}) {
    rank->call(0, 1, GpuState::Reached, 90s);
    rank->call(0, 1, GpuState::Reached, 90s);
    rank->partial = true;
  }
  second.pending.front().position = 2;
  expect(judge({&first, &second}), Verdict::Unknown, {});
}

TEST(PartialHeartbeat, DoesNotShowThatAGpuHasStalled) {
  Rank waiter(0, 2), queued(1, 2);
  waiter.call(0, 1, GpuState::Reached, 90s);
  queued.call(0, 1, GpuState::Queued, 90s);
  expect(judge({&waiter, &queued}), Verdict::DeviceStall, {1});
  queued.partial = true;
  expect(judge({&waiter, &queued}), Verdict::Unknown, {});
}

TEST(Minority, IsNotNamedWhileTheHostsThatDisagreeRunAhead) {
  Rank right(0, 3), wrong(1, 3), slow(2, 3);
  for (Rank* rank : {&right, &wrong, &slow}) {
    rank->call(0, 1, GpuState::Reached, 90s);
    rank->pending.back().waited = 1s;
  }
  right.call(0, 2, GpuState::Queued, 90s);
  wrong.call(0, 2, GpuState::Queued, 90s, 16);
  expect(judge({&right, &wrong, &slow}), Verdict::Healthy, {});
  slow.call(0, 2, GpuState::Queued, 0s);
  expect(judge({&right, &wrong, &slow}), Verdict::Mismatch, {1});
}

TEST(Tie, IsBrokenOnlyByAParallelGroupThatAgreesWithItself) {
  Rank behind(0, 4), right(1, 4), parallel(2, 4), wrong(3, 4);
  for (Rank* rank : {&behind, &right, &parallel, &wrong}) {
    const int32_t number = rank->launcher_rank;
    rank->call(rank->join(number % 2 == 0 ? kPair : kOtherPair, number / 2, 2), 1, GpuState::Finished, 99s);
  }
  parallel.call(1, 2, GpuState::Finished, 1s, 16);
  right.call(1, 2, GpuState::Reached, 90s);
  wrong.call(1, 2, GpuState::Reached, 90s, 16);
  expect(judge({&behind, &right, &parallel, &wrong}), Verdict::Mismatch, {1, 3});
  EXPECT_TRUE(judge({&behind, &right, &parallel, &wrong}).provisional);
  behind.call(1, 2, GpuState::Finished, 1s, 16);
  expect(judge({&behind, &right, &parallel, &wrong}), Verdict::Mismatch, {1});
}

}  // namespace
}  // namespace hangtrace
