// What `top` makes of snapshots from different moments, and how it lays that out.
#include <gmock/gmock.h>

#include <algorithm>

#include "dump/report/words.h"
#include "tools/inspector/terminal/table.h"
#include "tools/inspector/verbs/top/frame.h"
#include "tools/inspector/verbs/top/survey.h"

namespace hangtrace::inspector::top {
namespace {

using namespace std::chrono_literals;

// Three ranks on three nodes, whose clocks have nothing in common.
class Top : public testing::Test {
 protected:
  Top() : snapshots_(3) {
    for (int32_t rank = 0; rank < 3; ++rank) {
      snapshots_[rank] = {.instance = rank + 1U,
                          .host = "node",
                          .timeout = 64s,
                          .clock = rank + 1U,
                          .pulse = 1000h * (rank + 1),
                          .memberships = {{.id = 7, .size = 3, .rank = rank, .device = 0}},
                          .channels = {{.issued = 100, .finished = 100}}};
    }
  }

  void advance(size_t rank, Duration time, uint64_t operations) {
    snapshots_[rank].pulse += time;
    snapshots_[rank].channels[0].issued = snapshots_[rank].channels[0].finished += operations;
  }

  void wait(size_t rank, Duration time) {
    snapshots_[rank].pending = {{.position = snapshots_[rank].channels[0].issued = 101,
                                 .arguments = {.call = Call::AllReduce},
                                 .gpu = GpuState::Reached,
                                 .waited = time}};
  }

  Board look(Duration later = 2s) {
    Report job;
    std::vector<const Snapshot*> latest;
    for (const Snapshot& snapshot : snapshots_) {
      job.ranks.push_back({GlobalRank{snapshot.memberships[0].rank}, &snapshot, 0});
      latest.push_back(&snapshot);
    }
    Board board{.state = "running", .ranks_expected = 3};
    rates_.begin(now_ += later);
    survey(job, latest, rates_, board);
    return board;
  }

  static RankRow row(const Board& board, int32_t rank) {
    return *std::ranges::find(board.ranks, GlobalRank{rank}, &RankRow::label);
  }

  std::vector<Snapshot> snapshots_;
  Rates rates_;
  Rates::Clock::time_point now_;
};

TEST_F(Top, TakesRatesFromEachRanksOwnClockAndKeepsThemBetweenHeartbeats) {
  EXPECT_EQ(row(look(), 0).rate, std::nullopt);
  EXPECT_EQ(row(look(), 0).rate, std::nullopt);
  advance(0, 8s, 80);
  EXPECT_EQ(row(look(), 0).rate, 10);
  EXPECT_EQ(row(look(), 0).rate, 10);
  advance(0, 8s, 0);
  EXPECT_EQ(row(look(), 0).rate, 0);
}

TEST_F(Top, HasNoRateFromASnapshotThatIsOlderThanTheLast) {
  look();
  advance(0, -5s, 0);
  EXPECT_EQ(row(look(), 0).rate, std::nullopt);
}

TEST_F(Top, CountsSendsOnlyWhileHeartbeatsHoldThemAll) {
  snapshots_[0].channels.push_back({.flow = Flow::Send, .peer = 1});
  look();
  snapshots_[0].channels[1].finished = 16;
  advance(0, 8s, 8);
  EXPECT_EQ(row(look(), 0).rate, 3);
  snapshots_[0].partial = true;
  snapshots_[0].channels[1].finished = 9000;
  advance(0, 8s, 8);
  EXPECT_EQ(row(look(), 0).rate, 1);
}

TEST_F(Top, CallsARankBehindOnlyOnceItsHeartbeatMustBeNewerThanTheWait) {
  wait(0, 5s);
  EXPECT_EQ(row(look(), 2).state, State::Running);
  wait(0, 20s);
  wait(1, 30s);
  const Board board = look();
  EXPECT_EQ(board.ranks[0].state, State::Behind);
  EXPECT_EQ(board.ranks[1].label, GlobalRank{1});
  EXPECT_THAT(board.communicators[0].behind, testing::ElementsAre(GlobalRank{2}));
  EXPECT_EQ(board.communicators[0].waited, 30s);
}

TEST_F(Top, PutsARankFirstOnceItsHeartbeatsStop) {
  look();
  advance(0, 40s, 1);
  advance(2, 40s, 1);
  const RankRow first = look(40s).ranks[0];
  EXPECT_EQ(std::tuple(first.label, first.state, first.unheard),
            std::tuple(GlobalRank{1}, State::Stale, 40s));
}

TEST_F(Top, FitsEverySizeWhateverTheNames) {
  snapshots_[0].host = "\x1b[2J\xff\n\u65e5\u672c\u65e5\u672c\u65e5\u672c\u00e9\u00e9\u00e9";
  Board board = look();
  board.name = board.summary = snapshots_[0].host + std::string(300, 'x');
  board.skipped = {board.name};
  board.ranks.resize(50, board.ranks[0]);
  board.communicators.resize(50, board.communicators[0]);
  for (size_t columns = 1; columns < 90; ++columns) {
    for (size_t rows = 0; rows < 30; ++rows) {
      size_t first = columns;
      const std::vector<Line> lines = frame_lines(board, {columns, rows}, first);
      ASSERT_LE(lines.size(), rows);
      for (const Line& line : lines) {
        ASSERT_LE(inspector::width_of(line.text), columns);
        ASSERT_EQ(printable(line.text), line.text);
      }
    }
  }
}

}  // namespace
}  // namespace hangtrace::inspector::top
