#include "shim/record/links.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include "dump/base/files.h"

namespace hangtrace {
namespace {

class LinkTable : public testing::Test {
 protected:
  static constexpr uint64_t kId = 5;

  Links::Ticket find(live::Context context, int32_t peer) {
    return links.find({context.hash(), context.place(), peer, 0, 1, 0});
  }

  std::vector<Traffic> read() {
    Snapshot snapshot{.timeout = std::chrono::seconds(60),
                      .limits = static_cast<uint32_t>(view.header().limits.get())};
    snapshot.memberships = {{.id = kId, .size = 4, .rank = 1, .state = MemberState::Ready}};
    live::read_links(live::links_of(view), snapshot);
    return snapshot.traffic;
  }

  static live::View view_of(const Mapping& memory) {
    const live::View view(memory.get(), 1);
    view.header().entries = 1;
    return view;
  }

  Mapping memory{
      mmap(nullptr, live::file_size(1), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
      live::file_size(1)};
  live::View view = view_of(memory);
  Links links{view};
  const live::Context own{77, 1};
};

TEST_F(LinkTable, KeepsTheStepsOfAnotherProcessesMemberWithItsOwn) {
  links.open(own, 4, false);
  links.claim(kId, 4, 1);
  links.record(find(live::Context(77, 0), 3))->moved.set(9);
  EXPECT_EQ(find(own, 2), find(own, 2));
  ASSERT_EQ(read().size(), 1U);
  std::vector<LinkEnd> ends = read()[0].ends;
  std::ranges::sort(ends, {}, &LinkEnd::place);
  ASSERT_EQ(ends.size(), 2U);
  EXPECT_EQ(std::tie(ends[0].place, ends[0].peer, ends[0].moved), std::tuple(0, 3, 9U));
}

TEST_F(LinkTable, ReusesTheRoomOfEndedCommunicatorsAndIgnoresTheirLateSteps) {
  for (uint64_t hash = 0; hash < 40; ++hash) {
    const live::Context context(hash, 1);
    links.open(context, 4, false);
    for (int32_t peer = 0; peer < 4000; ++peer) links.record(find(context, peer))->moved.set(3);
    const Links::Ticket ticket = find(context, 0);
    links.close(context);
    EXPECT_EQ(links.record(ticket), nullptr);
  }
  links.open(live::Context(39, 1), 4, false);
  EXPECT_EQ(links.record(find(live::Context(39, 1), 0))->moved.get(), 0U);
  EXPECT_EQ(view.header().limits.get(), 0U);
}

TEST_F(LinkTable, GivesNoCountsOnceItHasOverflowed) {
  links.open(own, 4, false);
  links.claim(kId, 4, 1);
  for (int32_t peer = 0; peer < 7000; ++peer) find(own, peer);
  ASSERT_EQ(read().at(0).ends.size(), 7000U);
  for (int32_t peer = 0; peer <= static_cast<int32_t>(live::kLinks); ++peer) find(own, peer);
  EXPECT_EQ(view.header().limits.get(), bit_of(Limit::Links));
  EXPECT_TRUE(read().empty());
}

TEST_F(LinkTable, GivesNoCountsOfTwoCommunicatorsThatWereMadeAtOnce) {
  links.open(own, 4, false);
  links.open(live::Context(78, 1), 4, false);
  links.claim(kId, 4, 1);
  EXPECT_TRUE(read().empty());
}

TEST_F(LinkTable, GivesNoCountsThatMayHaveGaps) {
  links.open(own, 4, false);
  links.claim(kId, 4, 1);
  ASSERT_EQ(read().size(), 1U);
  links.doubt_all();
  EXPECT_TRUE(read().empty());
}

TEST_F(LinkTable, GivesNoCountsOfTwoCommunicatorsWithOneHash) {
  links.open(own, 4, false);
  links.claim(kId, 4, 1);
  links.open(own, 4, false);
  EXPECT_TRUE(read().empty());
}

}  // namespace
}  // namespace hangtrace
