// The writer's side of a channel.
#pragma once

#include "dump/live/layout.h"

namespace hangtrace {

// Used by the one thread that is calling on its communicator.
struct ChannelWriter {
  live::ChannelRecord* record = nullptr;
  live::TrackEntry* checkpoints = nullptr;  // null if the sets have run out
  Digest digest;
  uint64_t committed = 0;
  uint32_t serial = 0;
  uint16_t index = 0;
  uint16_t track = live::kNone;
  uint16_t counter = 0;
  Flow flow = Flow::Collective;

  [[nodiscard]] bool tracked() const noexcept { return track != live::kNone; }

  // `change` is 1 for a call that begins, and -1 if it is then rejected.
  void tally(Call call, bool captured, int change) const noexcept {
    if (captured) record->captures.set(record->captures.get() + change);
    if (traits(call).expands) record->expanded.set(record->expanded.get() + change);
  }

  // Adds the next operation to the digest, once NCCL has accepted it.
  void commit(uint64_t signature) noexcept {
    digest.add(++committed, signature);
    live::TrackEntry entry{committed << 16, 0, digest};
    entry.seal = entry.expected_seal();
    live::poke(record->head, entry);
    if (checkpoints != nullptr) live::poke(checkpoints[checkpoint_level(committed)], entry);
  }
};

}  // namespace hangtrace
