// The limits that no job on the simulation can reach in good time.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include "dump/base/files.h"
#include "dump/live/reader.h"
#include "shim/record/batch.h"

namespace hangtrace {
namespace {

class Limits : public testing::Test {
 protected:
  static constexpr uint32_t kRingEntries = 16;

  Limits() { view.header().entries = kRingEntries; }

  void begin_send(int32_t peer) {
    batch.add({.arguments = {.count = 1, .peer = peer, .call = Call::Send}}, wide, {}, false);
    batch.begin();
  }
  [[nodiscard]] Snapshot read() const { return live::read(view, live::Depth::State); }

  size_t size = live::View::size(kRingEntries);
  Mapping memory{mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), size};
  live::View view{memory.get(), kRingEntries};
  device::Devices devices{view, {.marks = Marks::Off}};
  Records records{view, devices, [] {}, [] {}};
  Batch batch{records, 1};
  Communicator* wide = records.communicators.create({.id = 1, .size = 10'000}, 0, {});
};

TEST_F(Limits, ACallThatFindsNoChannelIsStillSeenToWait) {
  for (int32_t peer = 0; peer < 9000; ++peer) {
    EXPECT_TRUE(peer != 8000 || read().limits == 0);
    begin_send(peer);
    batch.finish({});
  }
  begin_send(9000);
  const Snapshot snapshot = read();
  EXPECT_EQ(snapshot.limits, bit_of(Limit::Channels));
  ASSERT_NE(snapshot.longest_wait(), nullptr);
  EXPECT_EQ(snapshot.channels[snapshot.longest_wait()->channel].flow, Flow::OneSided);
}

TEST_F(Limits, ARingOfUnfinishedOperationsSaysWhenItIsFull) {
  for (uint32_t count = 0; count < view.slots(); ++count)
    ASSERT_NE(records.ring.append({.lane = live::kNone}), 0U);
  EXPECT_EQ(read().limits, 0U);
  EXPECT_EQ(records.ring.append({.lane = live::kNone}), 0U);
  EXPECT_EQ(read().limits, bit_of(Limit::Operations));
}

TEST_F(Limits, SoDoesTheRoomForCallSites) {
  Arena arena(view);
  EXPECT_NE(arena.add_text(std::string(live::kArenaBytes / 2, 'a')), 0U);
  EXPECT_EQ(read().limits, 0U);
  EXPECT_EQ(arena.add_text(std::string(live::kArenaBytes / 2, 'b')), 0U);
  EXPECT_EQ(read().limits, bit_of(Limit::CallSites));
}

}  // namespace
}  // namespace hangtrace
