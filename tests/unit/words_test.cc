// The phrases of a report.
#include "dump/report/words.h"

#include <gtest/gtest.h>

#include "dump/report/threads.h"

namespace hangtrace {
namespace {

using namespace std::literals;

TEST(Printable, KeepsTextInAnyScript) {
  for (const char* text : {"", "train.py:212 in step", "données", "训练", "\U0001f680"}) {
    EXPECT_EQ(printable(text), text);
  }
}

TEST(Printable, ReplacesWhatCouldForgeALineOrDriveATerminal) {
  EXPECT_EQ(printable("a\nb\rc\td\0e\x7f"sv), "a?b?c?d?e?");
  EXPECT_EQ(printable("\x1b[2J"), "?[2J");
  EXPECT_EQ(printable("\xc2\x9b"), "??") << "the one-character escape";
  EXPECT_EQ(printable("\xe2\x80\xa8"), "???") << "a line separator";
  EXPECT_EQ(printable(std::string{'\xe2', '\x80', '\xae'}), "???") << "a change of direction";
}

TEST(Printable, ReplacesEachByteThatIsNotUtf8) {
  EXPECT_EQ(printable("\x80x\xff"), "?x?");
  EXPECT_EQ(printable("x\xe8\xae"), "x??") << "cut short";
  EXPECT_EQ(printable("\xe8xy"), "?xy") << "no continuation";
  EXPECT_EQ(printable("\xc0\xaf"), "??") << "overlong";
  EXPECT_EQ(printable("\xed\xa0\x80"), "???") << "a surrogate";
  EXPECT_EQ(printable("\xf4\x90\x80\x80"), "????") << "beyond Unicode";
}

std::vector<GlobalRank> ranks(std::initializer_list<int32_t> numbers) {
  std::vector<GlobalRank> labels;
  for (const int32_t number : numbers) labels.push_back(GlobalRank{number});
  return labels;
}

TEST(Ranges, JoinNeighbours) {
  EXPECT_EQ(ranges_text({}), "");
  EXPECT_EQ(ranges_text(ranks({0, 1, 2, 4, 6, 7})), "0-2, 4, 6-7");
  EXPECT_EQ(ranges_text(ranks({3, 3, 5, 5, 6})), "3, 5-6");
  EXPECT_EQ(ranges_text(ranks({INT32_MAX - 1, INT32_MAX, INT32_MAX})), "2147483646-2147483647");
}

TEST(Ranges, CountTheRanksBeyondEightRuns) {
  EXPECT_EQ(ranges_text(ranks({0, 2, 4, 6, 8, 10, 12, 14})), "0, 2, 4, 6, 8, 10, 12, 14");
  EXPECT_EQ(ranges_text(ranks({0, 2, 4, 6, 8, 10, 12, 14, 16, 17, 19})),
            "0, 2, 4, 6, 8, 10, 12, 14 and 3 more");
}

TEST(Ranges, OneRankIsSingular) {
  EXPECT_EQ(ranks_text(ranks({137})), "rank 137");
  EXPECT_EQ(ranks_text(ranks({0, 1})), "ranks 0-1");
}

TEST(Durations, ChangeUnitAsTheyGrowAndNeverRoundUp) {
  const std::pair<Duration, const char*> cases[] = {
      {0s, "0 ms"},  {999'999us, "999 ms"}, {1s, "1.0 s"},     {9999ms, "9.9 s"},
      {10s, "10 s"}, {599'999ms, "599 s"},  {10min, "10 min"}, {3h + 59s, "180 min"}};
  for (const auto& [duration, text] : cases) EXPECT_EQ(duration_text(duration), text);
}

TEST(Operations, ShowOnlyTheArgumentsThatTheirCallHas) {
  const auto text = [](Call call) {
    return arguments_text({.count = 8, .peer = 3, .call = call, .type = 9});
  };
  EXPECT_EQ(text(Call::AllReduce), "8 x bfloat16, sum");
  EXPECT_EQ(text(Call::Reduce), "8 x bfloat16, sum, root 3");
  EXPECT_EQ(text(Call::Broadcast), "8 x bfloat16, root 3");
  EXPECT_EQ(text(Call::Send), "8 x bfloat16");
  EXPECT_EQ(text(Call::CommSplit), "");
}

TEST(Operations, AreNamedWithTheirPositionAndPeer) {
  const auto name = [](Call call) {
    return operation_name({.position = 7, .arguments = {.peer = 2, .call = call}});
  };
  EXPECT_EQ(name(Call::AllReduce), "AllReduce #7");
  EXPECT_EQ(name(Call::Send), "Send #7 to peer 2");
  EXPECT_EQ(name(Call::Recv), "Recv #7 from peer 2");
  EXPECT_EQ(name(Call::CommInitRank), "CommInitRank");
}

TEST(Numbers, FromANewerNcclAreShownAndNotLookedUp) {
  EXPECT_EQ(result_name(6), "ncclRemoteError");
  EXPECT_EQ(result_name(31), "NCCL error 31");
  EXPECT_EQ(type_name(200), "type 200");
}

TEST(Numbers, NcclVersionsAreReadInBothEncodings) {
  EXPECT_EQ(nccl_version_text(22809), "2.28.9");
  EXPECT_EQ(nccl_version_text(2804), "2.8.4");
  EXPECT_EQ(nccl_version_text(0), "unknown");
}

TEST(Threads, OneThatRunsIsComputingOnlyIfItsCallersAreSeen) {
  const Detail detail{.modules = {{"[vdso]"}, {"/bin/train"}}};
  Thread thread{.state = "R", .stack = {.native = {{1, 0xb86}}}};
  EXPECT_EQ(thread_text(detail, thread), "running, at [vdso]+0xb86");
  thread.stack.native.push_back({2, 0x10});
  EXPECT_EQ(thread_text(detail, thread), "computing, at train+0x10");
}

}  // namespace
}  // namespace hangtrace
