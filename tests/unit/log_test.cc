// The lines that ranks print with no exchange: what they hold, how they are found, and when they are printed.
#include <gtest/gtest.h>

#include "dump/analysis/analyze.h"
#include "dump/analysis/outdated.h"
#include "dump/log/code.h"
#include "dump/log/excerpt.h"
#include "dump/log/lines.h"
#include "dump/log/scanner.h"
#include "shim/watchdog/line_rules.h"
#include "tests/unit/pointers.h"

namespace hangtrace {
namespace {

using namespace std::literals;

constexpr Duration kTimeout = 60s;
constexpr Arguments kAllReduce{.count = 26214400, .call = Call::AllReduce, .type = 9};

// A rank that has finished `finished` collectives and has been still for a timeout.
Snapshot idle_rank(int32_t rank, uint64_t finished, int32_t size = 3) {
  return {.instance = scramble(rank + 1),
          .host = "n042",
          .pid = static_cast<uint32_t>(5000 + rank),
          .job_name = "pretrain",
          .restart = 2,
          .launcher_rank = rank,
          .launcher_size = size,
          .timeout = kTimeout,
          .clock = scramble(99),
          .pulse = 1000s,
          .devices = {{0, "GPU-775f10b9-0a1b-2c3d-4e5f-60718293a4b5"}},
          .memberships =
              {{.id = scramble(7), .size = size, .rank = rank, .device = 0, .state = MemberState::Ready}},
          .channels = {{.issued = finished, .finished = finished, .quiet = kTimeout}}};
}

Snapshot stuck_rank(int32_t rank, uint64_t position, int32_t size = 3) {
  Snapshot snapshot = idle_rank(rank, position - 1, size);
  snapshot.channels[0].issued = position;
  snapshot.pending = {{.id = position,
                       .launch = position,
                       .position = position,
                       .arguments = kAllReduce,
                       .site = 4,
                       .gpu = GpuState::Reached,
                       .age = 64s,
                       .waited = 64s}};
  snapshot.detail = std::make_shared<Detail>();
  snapshot.detail->sites = {{4, {.python = {{.function = "step", .file = "/code/train.py", .line = 212}}}}};
  return snapshot;
}

std::string line_of(const Snapshot& snapshot) {
  return snapshot.pending.empty() ? idle_line(snapshot, kTimeout) : stuck_line(snapshot, snapshot.pending[0]);
}

Log scan(std::string_view text, size_t piece = 1 << 16) {
  LogScanner scanner;
  for (size_t at = 0; at < text.size(); at += piece) scanner.feed(text.substr(at, piece));
  return std::move(scanner).finish();
}

Verdict verdict_of(std::string_view text) {
  const Log log = scan(text);
  return analyze(pointers(log.snapshots)).back().verdict;
}

TEST(Line, CarriesTheFieldsThatCameAfterTheFirstRelease) {
  for (Snapshot rank : {idle_rank(1, 7), stuck_rank(1, 7)}) {
    rank.limits = 5;
    rank.channels[0].captures = 2;
    rank.channels[0].expanded = 3;
    const Snapshot read = scan(line_of(rank)).snapshots.at(0);
    EXPECT_EQ(std::tie(read.limits, read.channels.at(0).captures, read.channels.at(0).expanded),
              std::tuple(5U, 2U, 3U));
  }
}

TEST(Line, SaysItInWordsAndHoldsWhatTheAnalysisNeeds) {
  const Snapshot rank = stuck_rank(2, 90211);
  const std::string line = line_of(rank);
  EXPECT_TRUE(
      line.starts_with("hangtrace: stuck: rank 2 (n042, pid 5002) has waited 64 s in AllReduce #90211"));
  EXPECT_NE(line.find("reached by its GPU, called at train.py:212 in step [ht1:"), std::string::npos);
  const Snapshot read = scan(line).snapshots.at(0);
  EXPECT_EQ(read.source, Source::LogLine);
  EXPECT_EQ(std::tie(read.instance, read.host, read.job_name, read.restart, read.timeout),
            std::tie(rank.instance, rank.host, rank.job_name, rank.restart, rank.timeout));
  EXPECT_EQ(read.devices.at(0).uuid, rank.devices[0].uuid);
  EXPECT_EQ(read.memberships.at(0).id, rank.memberships[0].id);
  EXPECT_EQ(read.channels.at(0).finished, 90210U);
  EXPECT_EQ(signature(read.pending.at(0).arguments), signature(kAllReduce));
  EXPECT_EQ(read.pending[0].waited, 64s);
}

TEST(Line, NamesTheJobAsItsDumpsDo) {
  Snapshot rank = idle_rank(0, 5);
  rank.home = scramble(8);
  rank.memberships.insert(rank.memberships.begin(), {.id = rank.home, .size = 1, .device = 0});
  rank.channels[0].membership = 1;
  EXPECT_EQ(analyze(pointers(scan(resumed_line(rank)).snapshots)).back().job, rank.home);
}

TEST(Line, StaysBoundedWhateverTheProcessHolds) {
  Snapshot rank = stuck_rank(131071, ~uint64_t{0} >> 1, 131072);
  rank.host = rank.job_name = rank.devices[0].fault = std::string(300, '\n');
  rank.detail->sites[0].stack.python[0] = {.function = std::string(900, 'f'), .file = std::string(900, 'g')};
  for (uint32_t i = 1; i < 1024; ++i) {
    rank.memberships.push_back({.id = scramble(100 + i), .size = 8, .device = 0});
    rank.channels.push_back({.membership = i, .issued = 5, .finished = 5, .quiet = i * 1s});
  }
  for (int32_t peer = 0; peer < 4096; ++peer) {
    rank.pending.push_back(rank.pending[0]);
    rank.pending.back().channel = static_cast<uint32_t>(rank.channels.size());
    rank.channels.push_back({.flow = Flow::Recv, .peer = peer, .issued = 1});
  }
  const std::string line = line_of(rank);
  EXPECT_LE(line.size(), kMaxLineSize);
  EXPECT_EQ(line.find('\n'), line.size() - 1);
  const Snapshot read = scan(line).snapshots.at(0);
  EXPECT_TRUE(read.partial);
  EXPECT_EQ(read.pending.at(0).position, rank.pending[0].position);
}

TEST(Line, KeepsTheCommunicatorsUsedLastAndBlamesNobodyForTheRest) {
  Snapshot culprit = idle_rank(1, 5, 2);
  for (uint32_t i = 1; i < 100; ++i) {
    culprit.memberships.push_back(culprit.memberships[0]);
    culprit.memberships.back().id = scramble(100 + i);
    culprit.channels.push_back({.membership = i, .issued = 5, .finished = 5, .quiet = kTimeout + i * 1s});
  }
  const auto waiting_in = [&](uint32_t index) {
    Snapshot waiter = stuck_rank(0, 6, 2);
    waiter.memberships.push_back(waiter.memberships[0]);
    waiter.memberships[0].id = culprit.memberships[index].id;
    std::swap(waiter.memberships[0], waiter.memberships[1]);
    waiter.channels[0].membership = 1;
    return verdict_of(line_of(waiter) + line_of(culprit));
  };
  EXPECT_EQ(waiting_in(12), Verdict::Missing);
  EXPECT_EQ(waiting_in(99), Verdict::Unknown);
}

TEST(LogScanner, NeverMisreadsALineThatIsCutOrChanged) {
  const std::string line = line_of(stuck_rank(0, 7));
  const size_t code = line.find(kCodeOpening);
  for (size_t size = "hangtrace: stuck: rank "sv.size(); size < line.size() - 1; ++size) {
    const Log log = scan(line.substr(0, size) + "epoch 3 [done]\n");
    EXPECT_EQ(std::tuple(log.snapshots.size(), log.damaged, log.lost_a_wait), std::tuple(0U, 1U, true))
        << size;
  }
  // The last digit has bits to spare.
  for (size_t at = code + 5; at < line.size() - 3; ++at) {
    std::string changed = line;
    changed[at] = changed[at] == 'A' ? 'B' : 'A';
    EXPECT_TRUE(scan(changed).snapshots.empty()) << at;
  }
}

TEST(LogScanner, RefusesACodeWhoseValuesTheAnalysisCannotTrust) {
  Snapshot snapshot = stuck_rank(0, 7);
  snapshot.pending[0].channel = 9;
  const Log log = scan(to_code(snapshot));
  EXPECT_EQ(std::pair(log.snapshots.size(), log.damaged), std::pair(size_t{0}, size_t{1}));
}

TEST(LogScanner, FindsTheSameLinesWhereverTheLogIsSplit) {
  std::string text;
  for (int32_t rank = 0; rank < 200; ++rank)
    text += "\x1b[1;31m[http://x] hangtrace: warning: y\n" + line_of(stuck_rank(rank, 7, 200)) + "\x1b[0m";
  for (const size_t piece : {1, 7, 4096, 9000}) {
    const Log log = scan(text, piece);
    EXPECT_EQ(std::pair(log.snapshots.size(), log.damaged), std::pair(size_t{200}, size_t{0})) << piece;
  }
}

TEST(LogScanner, ReadsALineWhoseWordsAnotherHasCutInto) {
  const std::string one = line_of(stuck_rank(0, 7));
  const Log log = scan(one.substr(0, 60) + line_of(stuck_rank(2, 7)) + one.substr(60));
  EXPECT_EQ(std::pair(log.snapshots.size(), log.damaged), std::pair(size_t{2}, size_t{0}));
}

TEST(LogScanner, ALaterLineTakesBackAnEarlierOneEvenIfItIsCut) {
  const std::string hang = line_of(stuck_rank(0, 7)) + line_of(idle_rank(1, 6)) + line_of(stuck_rank(2, 7));
  Snapshot later = idle_rank(1, 7);
  later.pulse += 1s;
  EXPECT_EQ(verdict_of(hang), Verdict::Missing);
  EXPECT_EQ(verdict_of(hang + resumed_line(later)), Verdict::Unknown);
  EXPECT_EQ(verdict_of(resumed_line(later) + hang), Verdict::Unknown);
  EXPECT_EQ(verdict_of(hang + resumed_line(later).substr(0, 70)), Verdict::Unknown);
}

TEST(LogAnalysis, ARankWithNoLineIsNotBlamedForACreation) {
  std::vector<Snapshot> ranks{stuck_rank(0, 1), stuck_rank(2, 1)};
  for (Snapshot& rank : ranks) {
    rank.memberships[0].state = MemberState::Creating;
    rank.channels[0].flow = Flow::Creation;
    rank.pending[0].arguments = {.call = Call::CommInitRank};
    rank.pending[0].host = HostState::Entered;
    rank.pending[0].gpu = GpuState::Unknown;
  }
  EXPECT_EQ(analyze(pointers(ranks)).back().verdict, Verdict::Missing);
  EXPECT_EQ(verdict_of(line_of(ranks[0]) + line_of(ranks[1])), Verdict::Unknown);
}

TEST(LogAnalysis, ALineIsOutdatedOnceAPeerHasFinishedWhatNeedsIt) {
  const auto outdated_after = [](Call call, uint64_t position) {
    Snapshot waiter = stuck_rank(0, position + 1);
    waiter.detail->history = {{.position = position, .arguments = {.call = call}, .gpu = GpuState::Finished}};
    Log log = scan(line_of(waiter) + line_of(idle_rank(1, 6)));
    return forget_outdated(pointers(log.snapshots)).size();
  };
  EXPECT_EQ(outdated_after(Call::AllReduce, 6), 0U);
  EXPECT_EQ(outdated_after(Call::AllReduce, 7), 1U);
  EXPECT_EQ(outdated_after(Call::Broadcast, 7), 0U);
  EXPECT_EQ(outdated_after(Call::Broadcast, 7000), 1U);
}

TEST(LogAnalysis, TheLastHeartbeatOfARankThatWasMovingIsOutdated) {
  std::vector<Snapshot> snapshots = scan(line_of(stuck_rank(0, 7))).snapshots;
  snapshots.push_back(idle_rank(1, 6));
  EXPECT_TRUE(forget_outdated(pointers(snapshots)).empty());
  snapshots[1].channels[0].quiet = 1s;
  EXPECT_EQ(forget_outdated(pointers(snapshots)), std::vector<const Snapshot*>{&snapshots[1]});
  EXPECT_TRUE(snapshots[1].channels.empty());
}

// A process that looks at itself when the rules ask it to.
class Speaking : public testing::Test {
 protected:
  using Said = std::vector<Statement>;

  void call(uint32_t channel, bool finishes) {
    Channel& used = own_.channels[channel];
    used.quiet = {};
    ++used.issued;
    if (finishes) used.finished = used.issued;
    if (!finishes) own_.pending = {{.id = used.issued, .channel = channel, .gpu = GpuState::Reached}};
  }

  void finish() {
    own_.channels[own_.pending[0].channel].finished += 1;
    own_.pending.clear();
  }

  Said pass(Duration time, Contact contact = Contact::Broken, bool busy = false) {
    constexpr Duration kTick = 100ms;
    Said said;
    for (const Duration end = own_.pulse + time; own_.pulse < end;) {
      own_.pulse += kTick;
      for (Channel& channel : own_.channels) channel.quiet += kTick;
      for (Operation& operation : own_.pending) operation.waited += kTick;
      if (busy) call(1, true);
      if (own_.pulse < next_look_) continue;
      ++looks_;
      const Statement statement = rules_.look(own_, contact);
      if (statement != Statement::Nothing) said.push_back(statement);
      next_look_ = own_.pulse + rules_.rest();
    }
    return said;
  }

  Snapshot own_{.timeout = kTimeout, .pulse = 1s, .memberships = {{}}, .channels = {{}, {}}};
  LineRules rules_{kTimeout};
  Duration next_look_{};
  int looks_ = 0;
};

using enum Statement;

TEST_F(Speaking, AStuckRankSpeaksOnceWithinAQuarterOfTheTimeoutAndTakesItBack) {
  EXPECT_EQ(pass(100s, Contact::Broken, true), Said{});
  call(0, false);
  EXPECT_EQ(pass(kTimeout), Said{});
  EXPECT_EQ(pass(kTimeout / 4), Said{Stuck});
  EXPECT_EQ(pass(1h), Said{});
  finish();
  EXPECT_EQ(pass(kTimeout / 4, Contact::Reported), Said{Resumed});
}

TEST_F(Speaking, AWorkingExchangeGetsTimeToReport) {
  EXPECT_EQ(pass(1h, Contact::Good), Said{});
  EXPECT_LE(looks_, 30);
  call(0, false);
  EXPECT_EQ(pass(2 * kTimeout, Contact::Good), Said{});
  EXPECT_EQ(pass(1h, Contact::Reported), Said{});
  EXPECT_EQ(pass(kTimeout / 4, Contact::Good), Said{Stuck});
}

TEST_F(Speaking, AnAbortDoesNotTakeALineBack) {
  call(0, false);
  EXPECT_EQ(pass(2 * kTimeout), Said{Stuck});
  own_.pending[0].aborted = true;
  call(1, true);
  EXPECT_EQ(pass(1h), Said{});
}

TEST_F(Speaking, ARankThatWaitsAndWorksSpeaksInFullOnceItIsStill) {
  call(0, false);
  EXPECT_EQ(pass(1h, Contact::Broken, true), Said{StuckAndBusy});
  EXPECT_EQ(pass(1h), Said{Stuck});
}

TEST_F(Speaking, PausesThatEndByThemselvesAreAnnouncedLessAndLess) {
  size_t lines = 0;
  for (int step = 0; step < 100; ++step) {
    lines += pass(5 * kTimeout).size();
    call(0, true);
  }
  EXPECT_EQ(lines, 6U);
  EXPECT_EQ(pass(8 * kTimeout + 1s), Said{Idle});
  EXPECT_EQ(pass(65 * kTimeout, Contact::Broken, true), Said{Resumed});
  EXPECT_EQ(pass(kTimeout + 1s), Said{Idle});
  EXPECT_EQ(pass(24h), Said{});
}

}  // namespace
}  // namespace hangtrace
