// A store's address, and a dump's share of it.
#include <gtest/gtest.h>

#include "dump/store/address.h"
#include "dump/store/shorten.h"

namespace hangtrace::store {
namespace {

Address parsed(std::string_view text) { return parse_address(text).value_or(Address{.host = "malformed"}); }

TEST(StoreAddress, HasDefaultsForAllButTheHost) {
  EXPECT_EQ(parsed("redis://cache.example").text(), "redis://cache.example:6379");
  EXPECT_EQ(parsed("redis://cache:7000/").text(), "redis://cache:7000");
  EXPECT_EQ(parsed("redis://[::1]/2").text(), "redis://[::1]:6379/2");
  EXPECT_EQ(parsed("redis://[::1]:7000").host, "::1");
}

TEST(StoreAddress, AsksForTlsByItsScheme) {
  EXPECT_TRUE(parse_address("rediss://cache").value().encrypted);
  EXPECT_FALSE(parse_address("redis://cache").value().encrypted);
}

TEST(StoreAddress, TakesAPasswordEscapedOrNot) {
  for (const char* text : {"redis://me:a%40b%2Fc:100%25@cache:1/2", "redis://me:a@b/c:100%@cache:1/2"}) {
    const Address address = parsed(text);
    EXPECT_EQ(address.user, "me");
    EXPECT_EQ(address.password, "a@b/c:100%");
    EXPECT_EQ(address.text(), "redis://cache:1/2");
  }
  EXPECT_EQ(parsed("redis://word@cache").password, "word");
  EXPECT_EQ(parsed("redis://:word@cache").password, "word");
  EXPECT_EQ(parsed("redis://:end%21@cache").password, "end!");
}

TEST(StoreAddress, RefusesWhatItCannotUse) {
  for (const char* text :
       {"", "cache:6379", "redisss://cache", "rediss://redis://cache", "redis://", "redis://:1",
        "redis://cache:", "redis://cache:0", "redis://cache:65536", "redis://cache:1/x", "redis://cache:1/-1",
        "redis://::1", "redis://a b", "redis://[]", "redis://cache?password=word"}) {
    EXPECT_FALSE(parse_address(text)) << text;
  }
}

TEST(StoreAddress, IsQuotedWithoutItsPassword) {
  EXPECT_EQ(hide_password("not expected: redis://me:a@b@cache:1"), "not expected: redis://cache:1");
  EXPECT_EQ(hide_password("me@home: redis://cache"), "me@home: redis://cache");
}

// Operation N is from site N.
Snapshot member_of(int32_t ranks, uint32_t operations, const std::vector<uint32_t>& pending) {
  Snapshot snapshot{.memberships = {{.size = ranks}}, .detail = std::make_shared<Detail>()};
  for (uint32_t id = 1; id <= operations; ++id) {
    snapshot.detail->history.push_back({.id = id, .site = id});
    snapshot.detail->sites.push_back({.id = id});
  }
  for (const uint32_t id : pending) snapshot.pending.push_back({.id = id, .site = id});
  snapshot.detail->threads = {{.id = 1, .drives = true}, {.id = 2, .ran = true}, {.id = 3}};
  return snapshot;
}

TEST(Shortened, LeavesASmallJobsDumpWhole) {
  const Snapshot shorter = shortened(member_of(64, 8192, {100}));
  EXPECT_EQ(shorter.detail->history.size(), 8192U);
  EXPECT_EQ(shorter.detail->threads.size(), 3U);
}

TEST(Shortened, KeepsWhatSurroundsTheOldestPendingOperation) {
  const Snapshot whole = member_of(16384, 8192, {100, 5000});
  const Snapshot shorter = shortened(whole);
  const Detail& detail = *shorter.detail;
  ASSERT_EQ(detail.history.size(), 65U);
  EXPECT_EQ(detail.history.at(0).id, 68U);
  EXPECT_EQ(detail.history.at(63).id, 131U);
  EXPECT_EQ(detail.history.at(64).id, 5000U);
  EXPECT_EQ(detail.sites.size(), 65U);
  EXPECT_EQ(detail.threads.size(), 2U);
  EXPECT_EQ(whole.detail->history.size(), 8192U);
}

TEST(Shortened, KeepsTheLatestOperationsOfAnIdleRank) {
  const Snapshot shorter = shortened(member_of(16384, 8192, {}));
  ASSERT_EQ(shorter.detail->history.size(), 64U);
  EXPECT_EQ(shorter.detail->history.back().id, 8192U);
}

}  // namespace
}  // namespace hangtrace::store
