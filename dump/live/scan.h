// One pass over a live file: consistent copies of its records, with nothing derived from them yet.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "dump/live/reader.h"

namespace hangtrace::live {

// Digests are worked out for this many positions behind a channel's head, for peers that lag a little.
constexpr uint64_t kRecentCheckpoints = 4;

struct ScannedCommunicator {
  Membership membership;
  uint64_t serial = 0;
  uint32_t slot = 0;
  uint64_t polled = 0;
  uint64_t aborted = 0;
};

struct ScannedChannel {
  const ChannelRecord* record = nullptr;
  uint32_t serial = 0;
  uint32_t communicator = 0;  // an index into Scan::communicators
  Flow flow = Flow::Collective;
  int32_t peer = 0;
  uint64_t issued = 0;
  Checkpoint head;
  std::vector<Checkpoint> checkpoints;
  const Track* track = nullptr;
};

struct ScannedLane {
  uint64_t progress = 0;
  uint64_t moved = 0;
  uint64_t finish_moved = 0;
  uint64_t blind_from = 0;
  bool stale = false;  // the progress may be out of date
};

struct ScannedOperation {
  Stamp stamp;
  OperationRecord::Fields fields;
  uint64_t returned;
  uint32_t channel;  // an index into Scan::channels

  [[nodiscard]] uint64_t latest() const noexcept { return std::max(fields.entered, returned); }
};

// Oldest first.
std::vector<ScannedCommunicator> scan_communicators(const View& view);

struct Scan {
  enum class Order : uint8_t { OldestFirst, NewestFirst };

  Scan(const View& file, const Reading& reading);

  // Visits `operations` and those that were left in the ring, for as long as `visit` returns true.
  void walk(Order order, const std::function<bool(const ScannedOperation&)>& visit) const;

  // The index in `channels` of a record's channel, unless that has been forgotten since.
  [[nodiscard]] std::optional<uint32_t> channel_at(uint32_t slot, uint32_t serial) const;
  [[nodiscard]] std::optional<Shape> shape_at(uint32_t slot) const;
  // From `time`, or the end of the process's last standstill if that is later, to `until`.
  [[nodiscard]] Duration waited(uint64_t time, uint64_t until) const;
  [[nodiscard]] Duration since(uint64_t time) const;

  View view;
  uint64_t now = 0;
  Duration timeout{};
  bool lost = false;
  std::vector<ScannedCommunicator> communicators;  // oldest first
  std::vector<ScannedChannel> channels;
  std::vector<ScannedLane> lanes;
  std::vector<ScannedOperation> operations;  // oldest first; with a bookmark, those that the Sieve keeps

 private:
  void scan_channels();
  void scan_operations(uint64_t older_than_channels, Bookmark* bookmark);
  void scan_lanes();

  // Each id is one turn of a slot, which may hold an older operation that was passed by, or already a newer.
  enum class Slot : uint8_t { Unwritten, Rejected, NoChannel, Taken };
  Slot read_slot(uint64_t turn, ScannedOperation& operation) const;

  bool foreign_;
  uint64_t last_ = 0;   // turn
  uint64_t turns_ = 0;  // up to the last, that the ring covers
  std::vector<uint32_t> channel_index_;
};

}  // namespace hangtrace::live
