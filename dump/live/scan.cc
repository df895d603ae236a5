#include "dump/live/scan.h"

#include <algorithm>

#include "dump/live/sites.h"

namespace hangtrace::live {
namespace {

constexpr uint32_t kAbsent = ~uint32_t{0};

uint32_t used(const Word& count, uint32_t capacity) {
  return static_cast<uint32_t>(std::min<uint64_t>(count.get(), capacity));
}

std::optional<Checkpoint> unseal(const TrackEntry& shared) {
  const TrackEntry entry = peek(shared);
  if (entry.seal != entry.expected_seal()) return std::nullopt;
  return Checkpoint{entry.position(), entry.digest};
}

}  // namespace

// The order matters. Counters are read before the records that they count, and progress after those, so a
// position is never seen without its operation and nothing looks more stuck than it is.
Scan::Scan(const View& file)
    : view(file),
      now(file.header().pulse.get()),
      timeout(static_cast<int64_t>(file.header().timeout)),
      communicators(scan_communicators(file)) {
  scan_channels();
  scan_operations();
  scan_lanes();
}

std::vector<ScannedCommunicator> scan_communicators(const View& view) {
  std::vector<ScannedCommunicator> communicators;
  for (uint32_t slot = 0; slot < used(view.header().communicators, kCommunicators); ++slot) {
    const CommunicatorRecord& record = view.tables().communicators[slot];
    const uint64_t serial = record.serial.get();
    if (serial == 0) continue;
    const CommunicatorRecord::Identity identity = peek(record.identity);
    Membership membership{
        .id = identity.id,
        .parent = identity.parent,
        .salt = identity.salt,
        .alias = identity.alias,
        .size = identity.size,
        .rank = identity.rank,
        .device = static_cast<int32_t>(record.device.get() & 0xffff) - 1,
        .state = static_cast<MemberState>(record.state.get()),
        .origin = static_cast<Call>(identity.origin),
        .error = static_cast<uint8_t>(record.error.get()),
        .reused_id = identity.reused_id != 0,
        .captured = record.captured.get() != 0,
        .uncounted = record.uncounted.get() != 0,
        .grouped = static_cast<uint32_t>(record.grouped.get()),
        .thread = static_cast<uint32_t>(record.thread.get()),
        .excluded = {identity.excluded, identity.excluded + std::min(identity.excluded_count, kExcluded)}};
    read_birth(view, slot, membership);
    const ScannedCommunicator scanned{membership, serial, slot, record.polled.get(), record.aborted.get()};
    const bool sane = identity.rank >= 0 && identity.rank < identity.size && identity.size <= 1 << 24;
    if (sane && record.serial.get() == serial) communicators.push_back(scanned);
  }
  std::ranges::sort(communicators, {}, &ScannedCommunicator::serial);
  return communicators;
}

void Scan::scan_channels() {
  std::vector<uint32_t> owners(kCommunicators, kAbsent);
  for (uint32_t i = 0; i < communicators.size(); ++i) owners[communicators[i].slot] = i;
  channel_index_.assign(used(view.header().channels, kChannels), kAbsent);
  for (uint32_t slot = 0; slot < channel_index_.size(); ++slot) {
    const ChannelRecord& record = view.tables().channels[slot];
    const uint64_t serial = record.serial.get();
    const ChannelRecord::Identity identity = peek(record.identity);
    const uint32_t owner = identity.communicator < kCommunicators ? owners[identity.communicator] : kAbsent;
    if (serial == 0 || owner == kAbsent || identity.flow > static_cast<uint32_t>(Flow::Teardown) ||
        static_cast<uint32_t>(communicators[owner].serial) != identity.communicator_serial) {
      continue;
    }
    ScannedChannel channel{&record, static_cast<uint32_t>(serial), owner, static_cast<Flow>(identity.flow),
                           identity.peer};
    if (const uint64_t track = record.track.get(); track != 0 && track <= kTracks) {
      channel.track = &view.pinned().tracks[track - 1];
    }
    if (identity.checkpoints < kCheckpointSets) {
      for (const TrackEntry& entry : view.tables().checkpoints[identity.checkpoints]) {
        if (const auto checkpoint = unseal(entry)) channel.checkpoints.push_back(*checkpoint);
      }
    }
    channel.head = unseal(record.head).value_or(Checkpoint{});
    channel.issued = record.issued.get();
    if (record.serial.get() != serial) continue;
    channel_index_[slot] = static_cast<uint32_t>(channels.size());
    channels.push_back(std::move(channel));
  }
}

void Scan::scan_operations() {
  const uint64_t last = view.header().last_id.get();
  const uint64_t count = std::min<uint64_t>(last, view.slots());
  operations.reserve(count);
  for (uint64_t id = last - count + 1; id - 1 != last; ++id) {
    const OperationRecord& record = view.operations()[id % view.slots()];
    const auto stamp = __builtin_bit_cast(Stamp, record.stamp.get());
    if (stamp.id == 0) continue;
    ScannedOperation operation{stamp, peek(record.fields), record.returned.get(), 0};
    const auto channel = channel_at(operation.fields.channel, operation.fields.channel_serial);
    if (!channel || __builtin_bit_cast(Stamp, record.stamp.get()).id != stamp.id) continue;
    if (static_cast<Phase>(stamp.phase) == Phase::Rejected) continue;
    operation.channel = *channel;
    now = std::max({now, operation.fields.entered, operation.returned});
    operations.push_back(operation);
  }
  const auto id_of = [](const ScannedOperation& operation) -> uint64_t { return operation.stamp.id; };
  if (!std::ranges::is_sorted(operations, {}, id_of)) std::ranges::sort(operations, {}, id_of);
}

void Scan::scan_lanes() {
  const bool querying =
      since(view.header().events_queried.get()) < std::max<Duration>(timeout / 4, std::chrono::seconds(1));
  for (uint32_t slot = 0; slot < used(view.header().lanes, kLanes); ++slot) {
    const LaneRecord& record = view.tables().lanes[slot];
    const uint64_t seen = record.seen.get();
    ScannedLane lane{view.progress(slot), record.moved.get(), record.finish_moved.get(),
                     record.blind_from.get()};
    if (lane.progress != seen) lane.moved = now;
    if (lane.progress / 2 != seen / 2) lane.finish_moved = now;
    lane.stale = !querying && record.last_event.get() > lane.progress;
    lost = lost || finished_value(record.lost.get()) > lane.progress;
    lanes.push_back(lane);
  }
}

std::optional<uint32_t> Scan::channel_at(uint32_t slot, uint32_t serial) const {
  if (slot >= channel_index_.size() || channel_index_[slot] == kAbsent) return std::nullopt;
  if (channels[channel_index_[slot]].serial != serial) return std::nullopt;
  return channel_index_[slot];
}

std::optional<Shape> Scan::shape_at(uint32_t slot) const {
  if (slot >= kShapes) return std::nullopt;
  const ShapeRecord& record = view.tables().shapes[slot];
  const uint64_t key = record.key.get();
  if (key <= 1) return std::nullopt;
  const ShapeRecord::Fields fields = peek(record.fields);
  const auto channel = channel_at(fields.channel, fields.channel_serial);
  if (!channel || record.key.get() != key) return std::nullopt;
  return Shape{*channel, fields.arguments, fields.site, fields.first, fields.captured != 0};
}

Duration Scan::waited(uint64_t time, uint64_t until) const {
  time = std::max(time, view.header().resumed.get());
  return Duration(time < until ? static_cast<int64_t>((until - time) & (~uint64_t{0} >> 4)) : 0);
}

Duration Scan::since(uint64_t time) const {
  return Duration(time < now ? static_cast<int64_t>((now - time) & (~uint64_t{0} >> 4)) : 0);
}

}  // namespace hangtrace::live
