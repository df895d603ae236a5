// The part of the live file that the GPU writes: the pinned copy of its rings and counters.
#pragma once

#include <cstdint>

#include "dump/format/hash.h"

namespace hangtrace::live {

// One mark. A launch in slot N of the host ring has its opening mark at 2N and its closing mark at 2N + 1.
struct alignas(16) RingEntry {
  uint64_t sequence;  // the id of the launch's first operation
  uint64_t time;      // %globaltimer, in nanoseconds
};

// A lane is one communicator's use of one stream. Its progress is a single word that only grows.
constexpr uint64_t reached_value(uint64_t launch) noexcept { return 2 * launch - 1; }
constexpr uint64_t finished_value(uint64_t launch) noexcept { return 2 * launch; }

constexpr unsigned kTrackHistory = 64;

// Added to the shape of an operation in a stretch, which was counted before the GPU came to it.
constexpr uint16_t kInStretch = 0x4000;
constexpr uint16_t in_stretch(uint16_t shape) noexcept { return (shape & (kInStretch - 1)) | kInStretch; }

// One operation that the GPU counted. The host may read it half-written, so it carries a seal.
struct alignas(16) TrackEntry {
  uint64_t position_and_shape;  // position << 16 | index into the table of shapes
  uint64_t seal;
  Digest digest;  // of the operations since the track began

  [[nodiscard]] HANGTRACE_HOST_DEVICE constexpr uint64_t position() const noexcept {
    return position_and_shape >> 16;
  }
  [[nodiscard]] constexpr uint32_t shape() const noexcept { return position_and_shape & (kInStretch - 1); }
  // The index that stands for no shape has all its bits set.
  [[nodiscard]] constexpr bool is_in_stretch() const noexcept {
    return (position_and_shape & 0xffff) / kInStretch == 1;
  }
  [[nodiscard]] HANGTRACE_HOST_DEVICE constexpr uint64_t expected_seal() const noexcept {
    return combine(position_and_shape + digest.ordered, digest.plain);
  }
};

// A track counts a channel's operations on the GPU, because the host does not see graph replays.
struct Track {
  // The finished position is the larger of the two. Closing marks on different streams may land in any
  // order, so the one that leaves nothing open has a word of its own.
  uint64_t finished;
  uint64_t drained;
  // Set once two launches were open together: marks then may not have fired in NCCL's order.
  uint64_t overlapped;
  uint64_t plain;  // after an overlap, Digest::plain as of the last time that nothing was open
  TrackEntry recent[kTrackHistory];
  TrackEntry checkpoints[kCheckpointLevels];
};

}  // namespace hangtrace::live
