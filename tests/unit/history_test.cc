// The alignment behind `hangtrace diff` and the folding behind `hangtrace show`.
#include <gtest/gtest.h>

#include <algorithm>
#include <cctype>
#include <string>

#include "dump/format/hash.h"
#include "tools/inspector/verbs/diff/edits.h"
#include "tools/inspector/verbs/show/folding.h"

namespace hangtrace::inspector::history {
namespace {

// A letter is a call. Its capital has the same arguments and another site, and a digit has other arguments
// at the site of 'a'.
std::vector<Token> tokens(std::string_view calls) {
  std::vector<Token> list;
  for (const unsigned char call : calls)
    list.push_back(
        {static_cast<uint64_t>(std::tolower(call)), std::isdigit(call) != 0 ? uint64_t{'a'} : call});
  return list;
}

std::string marks(const std::vector<Edit>& edits) {
  std::string text;
  for (const Edit edit : edits) text += "=!<>"[static_cast<size_t>(edit)];
  return text;
}

std::string aligned(std::string_view left, std::string_view right) {
  return marks(align(tokens(left), tokens(right)));
}

TEST(Edits, ARankThatIsBehindDiffersInNothing) {
  EXPECT_EQ(aligned("abcabc", "abca"), "====");
  EXPECT_EQ(aligned("", "abc"), "");
}

TEST(Edits, ASkippedCallIsOneInsertion) {
  EXPECT_EQ(aligned("abcabcabc", "abcacabc"), "====<====");
  EXPECT_EQ(aligned("abcacabc", "abcabcabc"), "====>====");
  EXPECT_EQ(aligned("aaabaaa", "aaaaaa"), "===<===");
  EXPECT_EQ(aligned("gx", "x"), "<=");
  EXPECT_EQ(aligned("abcdefgh", "abfgh"), "==<<<===");
}

TEST(Edits, ASkipIsFoundWhereBothRanksHaveMadeAsManyCalls) {
  EXPECT_EQ(aligned("abcabc", "acabca"), "=<====");
}

TEST(Edits, AnOddCallIsAChangeIfTheRanksStayInStep) {
  EXPECT_EQ(aligned("aab", "aaa"), "==!");
  EXPECT_EQ(aligned("aabaa", "aaaaa"), "==!==");
  EXPECT_EQ(aligned("aabaaaaaaa", "aaaaa"), "==!==");
  EXPECT_EQ(aligned("aa1aaa", "aaaaa"), "==!==");
  EXPECT_EQ(aligned("xab", "xba"), "=!!");
  EXPECT_EQ(aligned(std::string(50, 'a'), std::string(50, 'b')), std::string(50, '!'));
}

TEST(Edits, SitesTellWhichOfSomeEqualCallsWasSkipped) {
  EXPECT_EQ(aligned("xaAAy", "xAAy"), "=<===");
  EXPECT_EQ(aligned("xAAAy", "xAAy"), "===<=");
}

TEST(Edits, FindsEachSkipInALongHistory) {
  auto dice = [throws = uint64_t{0}]() mutable { return scramble(++throws); };
  std::vector<Token> all;
  std::vector<Token> fewer;
  std::string expected;
  for (size_t i = 0; i < 9000; ++i) {
    all.push_back({dice()});
    if (i % 700 != 350) fewer.push_back(all.back());
    expected += i % 700 != 350 ? '=' : '<';
  }
  EXPECT_EQ(marks(align(all, fewer)), expected);
}

std::vector<Fold> folded(std::string_view items, size_t limit = 100) {
  return fold(std::vector<uint64_t>(items.begin(), items.end()), limit);
}

TEST(Folding, EqualItemsAreOneLine) {
  EXPECT_EQ(folded("abbbc"), (std::vector<Fold>{{0, 1}, {1, 3}, {4, 1}}));
}

TEST(Folding, TheLastRoundIsWrittenOut) {
  EXPECT_EQ(folded("xabbabbabby"), (std::vector<Fold>{{0, 1}, {1, 6, 2, 2}, {7, 1}, {8, 2}, {10, 1}}));
}

TEST(Folding, LinesCoverTheEndWithinTheLimit) {
  auto dice = [throws = uint64_t{0}]() mutable { return scramble(++throws); };
  for (int trial = 0; trial < 2000; ++trial) {
    std::string items(1 + dice() % 40, 'a');
    for (char& item : items) item = static_cast<char>('a' + dice() % 2);
    const size_t limit = 1 + dice() % 30;
    const std::vector<Fold> lines = folded(items, limit);
    std::string unfolded;
    const auto run = [&](const Fold& line) { return std::string(line.count, items[line.first]); };
    for (size_t i = 0; i < lines.size(); ++i) {
      if (lines[i].rounds == 0) unfolded += run(lines[i]);
      for (size_t n = 0; n < lines[i].rounds * lines[i].lines; ++n)
        unfolded += run(lines[i + 1 + n % lines[i].lines]);
    }
    ASSERT_LE(lines.size(), limit) << items;
    ASSERT_EQ(unfolded, items.substr(lines.size() < limit ? 0 : lines.front().first)) << items;
  }
}

}  // namespace
}  // namespace hangtrace::inspector::history
