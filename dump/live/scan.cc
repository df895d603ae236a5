#include "dump/live/scan.h"

#include <sys/mman.h>

#include <algorithm>

#include "dump/live/sieve.h"
#include "dump/live/sites.h"

namespace hangtrace::live {
namespace {

constexpr uint32_t kAbsent = ~uint32_t{0};
constexpr uint64_t kTurnsMapped = 1 << 15;

uint32_t used(const Word& count, uint32_t capacity) {
  return static_cast<uint32_t>(std::min<uint64_t>(count.get(), capacity));
}

std::optional<Checkpoint> unseal(const TrackEntry& shared) {
  const TrackEntry entry = peek(shared);
  if (entry.seal != entry.expected_seal()) return std::nullopt;
  return Checkpoint{entry.position(), entry.digest};
}

// Pages that have been read count towards the reader's size, and a spokesman reads all rings of its node.
void unmap_rings(const View& view) {
  constexpr size_t kFirstPage = (sizeof(Tables) + 0xffff) & ~size_t{0xffff};
  char* const base = reinterpret_cast<char*>(&view.tables());
  char* const end = reinterpret_cast<char*>(&view.pinned()) + view.pinned_size();
  madvise(base + kFirstPage, static_cast<size_t>(end - base) - kFirstPage, MADV_DONTNEED);
}

}  // namespace

// The order matters. Counters are read before the records that they count, and progress after those, so a
// position is never seen without its operation and nothing looks more stuck than it is.
Scan::Scan(const View& file, const Reading& reading)
    : view(file),
      now(file.header().pulse.get()),
      timeout(static_cast<int64_t>(file.header().timeout)),
      foreign_(reading.foreign && file.slots() > kTurnsMapped) {
  const uint64_t older_than_channels = view.header().last_id.get();
  communicators = scan_communicators(view);
  scan_channels();
  scan_operations(older_than_channels, reading.bookmark);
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

inline Scan::Slot Scan::read_slot(uint64_t turn, ScannedOperation& operation) const {
  if (foreign_ && turn % kTurnsMapped == 0) unmap_rings(view);
  const OperationRecord& record = view.operations()[turn % view.slots()];
  operation.stamp = __builtin_bit_cast(Stamp, record.stamp.get());
  if (operation.stamp.id == 0) return Slot::Unwritten;
  // In place: a copy of words that have only just been stored stalls for longer than they take.
  peek_into(operation.fields, record.fields);
  operation.returned = record.returned.get();
  if (__builtin_bit_cast(Stamp, record.stamp.get()).id != operation.stamp.id) return Slot::Unwritten;
  if (static_cast<Phase>(operation.stamp.phase) == Phase::Rejected) return Slot::Rejected;
  const auto channel = channel_at(operation.fields.channel, operation.fields.channel_serial);
  operation.channel = channel.value_or(0);
  return channel ? Slot::Taken : Slot::NoChannel;
}

[[gnu::flatten]] void Scan::scan_operations(uint64_t older_than_channels, Bookmark* bookmark) {
  last_ = view.header().last_id.get();
  turns_ = std::min<uint64_t>(last_, view.slots());
  Sieve sieve(*this);
  std::vector<uint64_t> open;
  ScannedOperation operation{};
  const auto look_at = [&](uint64_t turn) {
    const Slot slot = read_slot(turn, operation);
    const bool in_turn = slot != Slot::Unwritten && operation.stamp.id == turn;
    const bool kept = slot == Slot::Taken && (bookmark == nullptr || !in_turn || sieve.keeps(operation));
    if (kept) {
      now = std::max(now, operation.latest());
      operations.push_back(operation);
    }
    // A channel that is missing has been forgotten, unless it is too new to have been seen.
    if (bookmark != nullptr && (kept || !in_turn || (slot == Slot::NoChannel && turn > older_than_channels)))
      open.push_back(turn);
  };
  const uint64_t unseen = bookmark != nullptr ? std::min(last_ - bookmark->last, turns_) : turns_;
  if (bookmark == nullptr) operations.reserve(turns_);
  for (uint64_t back = 0; back < unseen; ++back) look_at(last_ - back);
  if (bookmark != nullptr) {
    for (const uint64_t turn : bookmark->open) {
      if (last_ - turn >= unseen && last_ - turn < turns_) look_at(turn);
    }
    *bookmark = {last_, std::move(open)};
  }
  const auto id_of = [](const ScannedOperation& scanned) -> uint64_t { return scanned.stamp.id; };
  std::ranges::reverse(operations);
  if (!std::ranges::is_sorted(operations, {}, id_of)) std::ranges::sort(operations, {}, id_of);
}

void Scan::walk(Order order, const std::function<bool(const ScannedOperation&)>& visit) const {
  const bool forward = order == Order::OldestFirst;
  size_t passed = 0;
  const auto next_copy = [&]() -> const ScannedOperation& {
    return operations[forward ? passed : operations.size() - 1 - passed];
  };
  ScannedOperation left{};
  for (uint64_t step = 0; step < turns_; ++step) {
    const uint64_t turn = last_ - (forward ? turns_ - 1 - step : step);
    bool copied = false;
    for (; passed < operations.size(); ++passed) {
      const uint64_t id = next_copy().stamp.id;
      if (forward ? id > turn : id < turn) break;
      copied = id == turn;
      if (!visit(next_copy())) return;
    }
    // One that was still being written at the scan is not part of it.
    const bool was_left = !copied && read_slot(turn, left) == Slot::Taken && left.stamp.id == turn &&
                          static_cast<Phase>(left.stamp.phase) == Phase::Returned;
    if (was_left && !visit(left)) return;
  }
  while (passed < operations.size() && visit(next_copy())) ++passed;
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
