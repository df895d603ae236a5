// The end of a live file, where the steps of NCCL's network proxies are counted. The files of the first
// release have none.
#pragma once

#include "dump/live/mailbox.h"

namespace hangtrace::live {

constexpr uint32_t kLinks = 8192;
constexpr uint64_t kFreeAgain = 1;  // as a key; 0 is a slot that was never used

// A member of one of NCCL's communicators. NCCL gives it to the plugin of whichever process runs that
// member's steps, so it is a value and never a pointer.
class Context {
 public:
  explicit Context(uint64_t bits) noexcept : bits_(bits) {}
  Context(uint64_t hash, int32_t place) noexcept : bits_((scramble(hash) | uint64_t{1} << 63) & ~kPlace) {
    bits_ |= static_cast<uint32_t>(place) & kPlace;
  }

  [[nodiscard]] uint64_t bits() const noexcept { return bits_; }
  [[nodiscard]] uint64_t hash() const noexcept { return bits_ & ~kPlace; }
  [[nodiscard]] int32_t place() const noexcept { return static_cast<int32_t>(bits_ & kPlace); }

 private:
  static constexpr uint64_t kPlace = (1 << 24) - 1;
  uint64_t bits_;
};

struct ContextRecord {
  Word context;  // 0 while the slot is free
  Word size;
  Word one_node;
  Word communicator;  // hangtrace's id of it, once that is known
  Word confused;      // it cannot be told from another, or its counts may have gaps
};

struct alignas(64) LinkRecord {
  struct Identity {
    uint64_t hash;
    int32_t place;
    int32_t peer;
    uint32_t channel;
    uint16_t sends;
    uint16_t paired;

    [[nodiscard]] uint64_t key() const noexcept { return hash_bytes(this, sizeof *this) | uint64_t{1} << 63; }
  };
  Identity identity;

  // From its proxy's thread.
  Word thread;
  Word open;  // operations
  Word expected;
  Word posted;
  Word moved;
  Word passed;  // to the network, or to the receiver's GPU

  // From the watchdog.
  Word seen;  // its last reading of `progress`, and when that changed
  Word changed;
  Word cpu_time;  // likewise of the thread
  Word ran;
  Word exited;
  Word told;  // `expected` as it was then

  [[nodiscard]] uint64_t progress() const noexcept { return 1 + moved.get() + passed.get() + posted.get(); }
};

struct LinkTable {
  Word counting;  // a Counting
  Word contexts_used;
  Word sampled;  // when the watchdog last looked
  ContextRecord contexts[kCommunicators];
  Word keys[kLinks];
  LinkRecord links[kLinks];
};

inline LinkTable& links_of(const View& view) noexcept {
  return *reinterpret_cast<LinkTable*>(reinterpret_cast<char*>(&mailbox_of(view)) + kMailboxSize);
}

inline size_t file_size(uint32_t entries) noexcept {
  return View::size(entries) + kMailboxSize + sizeof(LinkTable);
}

// Adds the traffic of the communicators that the snapshot has not given up.
void read_links(const LinkTable& table, Snapshot& snapshot);

}  // namespace hangtrace::live
