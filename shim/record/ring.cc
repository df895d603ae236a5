#include "shim/record/ring.h"

#include <array>
#include <bit>

namespace hangtrace {
namespace {

using live::Phase;
using live::Stamp;

constexpr uint64_t kBeingWritten = 1;
constexpr uint64_t kRestWhenFull = 10'000'000;  // ns before a full ring is searched again
constexpr uint32_t kShapeProbes = 8;

}  // namespace

bool Ring::is_unfinished(const live::OperationRecord& record, uint64_t stamp) const noexcept {
  const auto state = std::bit_cast<Stamp>(stamp);
  const auto phase = static_cast<Phase>(state.phase);
  if (stamp == 0 || state.aborted != 0 || phase >= Phase::Failed) return false;
  if (phase != Phase::Returned) return true;
  const live::OperationRecord::Fields fields = live::peek(record.fields);
  if (fields.lane >= live::kLanes) return false;
  const live::LaneRecord& lane = view_.tables().lanes[fields.lane];
  const uint64_t finished = live::finished_value(fields.lane_launch);
  return lane.seen.get() < finished && view_.progress(fields.lane) < finished && lane.blind_from.get() == 0;
}

// An unfinished operation keeps its slot and the ring passes it by, however busy other communicators are.
uint64_t Ring::append(live::OperationRecord::Fields fields, bool unopened) noexcept {
  if (fields.entered < full_until_.load(std::memory_order_relaxed)) return 0;
  for (uint32_t tries = 0; tries < view_.slots(); ++tries) {
    const uint64_t id = view_.header().last_id.add(1);
    live::OperationRecord& record = view_.operations()[id % view_.slots()];
    const uint64_t stamp = record.stamp.get();
    if (is_unfinished(record, stamp) || !record.stamp.swap(stamp, kBeingWritten)) continue;
    if (fields.launch == 0) fields.launch = id;
    live::poke(record.fields, fields);
    record.returned.set(0);
    record.stamp.set(std::bit_cast<uint64_t>(
        Stamp{.phase = static_cast<uint8_t>(Phase::Entered), .id = id, .unopened = unopened}));
    __builtin_prefetch(&record + 1, 1);
    __builtin_prefetch(&record + 2, 1);
    return id;
  }
  view_.note(Limit::Operations);
  full_until_ = fields.entered + kRestWhenFull;
  return 0;
}

void Ring::set_phase(uint64_t id, Phase phase, Result result, uint64_t now) noexcept {
  live::OperationRecord& record = view_.operations()[id % view_.slots()];
  for (uint64_t stamp = record.stamp.get(); id != 0 && std::bit_cast<Stamp>(stamp).id == id;
       stamp = record.stamp.get()) {
    auto state = std::bit_cast<Stamp>(stamp);
    state.phase = static_cast<uint8_t>(phase);
    state.result = result.code & 31;
    record.returned.set(now);
    if (record.stamp.swap(stamp, std::bit_cast<uint64_t>(state))) return;
  }
}

bool Ring::belongs(const live::OperationRecord::Fields& fields, uint16_t communicator) const noexcept {
  const live::ChannelRecord& channel = view_.tables().channels[fields.channel % live::kChannels];
  return live::peek(channel.identity).communicator == communicator &&
         static_cast<uint32_t>(channel.serial.get()) == fields.channel_serial;
}

bool Ring::abort(uint16_t communicator) noexcept {
  bool any = false;
  for (uint32_t slot = 0; slot < view_.slots(); ++slot) {
    live::OperationRecord& record = view_.operations()[slot];
    for (uint64_t stamp = record.stamp.get(); stamp != kBeingWritten && is_unfinished(record, stamp);
         stamp = record.stamp.get()) {
      const live::OperationRecord::Fields fields = live::peek(record.fields);
      if (!belongs(fields, communicator)) break;
      any = true;
      auto state = std::bit_cast<Stamp>(stamp);
      state.aborted =
          fields.lane < live::kLanes && view_.progress(fields.lane) >= state.reached_from(fields.lane_launch)
              ? 2
              : 1;
      record.stamp.swap(stamp, std::bit_cast<uint64_t>(state));
    }
  }
  return any;
}

void Ring::undo_abort(uint16_t communicator) noexcept {
  for (uint32_t slot = 0; slot < view_.slots(); ++slot) {
    live::OperationRecord& record = view_.operations()[slot];
    for (uint64_t stamp = record.stamp.get();
         std::bit_cast<Stamp>(stamp).aborted != 0 && belongs(live::peek(record.fields), communicator);
         stamp = record.stamp.get()) {
      auto state = std::bit_cast<Stamp>(stamp);
      state.aborted = 0;
      record.stamp.swap(stamp, std::bit_cast<uint64_t>(state));
    }
  }
}

uint16_t Ring::intern_shape(const ChannelWriter& channel, const Arguments& arguments, uint32_t site,
                            uint64_t position, bool captured) noexcept {
  const auto words = std::bit_cast<std::array<uint64_t, 2>>(arguments);
  const uint64_t key =
      (combine(combine(words[0], words[1]), uint64_t{channel.serial} << 32 | site) & ~uint64_t{1}) |
      (captured ? 1 : 0);
  const auto slot = [&](uint32_t probe) {
    return static_cast<uint16_t>(((key >> 32) + probe) % live::kShapes);
  };
  for (uint32_t probe = 0; probe < kShapeProbes; ++probe) {
    if (view_.tables().shapes[slot(probe)].key.get() == key) return slot(probe);
  }
  for (uint32_t probe = 0; probe < (captured ? 2 : 1) * kShapeProbes; ++probe) {
    live::ShapeRecord& record = view_.tables().shapes[slot(probe % kShapeProbes)];
    const uint64_t held = record.key.get();
    const live::ShapeRecord::Fields old = live::peek(record.fields);
    const bool in_use =
        held != 0 &&
        static_cast<uint32_t>(view_.tables().channels[old.channel].serial.get()) == old.channel_serial;
    if (held == kBeingWritten || (in_use && (probe < kShapeProbes || old.captured != 0)) ||
        !record.key.swap(held, kBeingWritten))
      continue;
    live::poke(record.fields, {arguments, position, channel.serial, site, channel.index, captured ? 1U : 0U});
    record.key.set(key);
    return slot(probe % kShapeProbes);
  }
  return live::kNone;
}

}  // namespace hangtrace
