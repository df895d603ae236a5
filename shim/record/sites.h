// Call sites: the stack behind each operation.
#pragma once

#include <array>
#include <deque>
#include <mutex>

#include "shim/record/arena.h"
#include "shim/record/request.h"

namespace hangtrace {

// Unwinding takes microseconds, and a job calls from the same few places all day. So a stack is unwound
// once, noting where its return addresses lie; a later call from the same address and depth only checks
// that they are still there.
//
// Thread-safe. A site that has been seen before takes no lock, allocation or system call.
class Sites {
 public:
  explicit Sites(live::View view) : arena_(view) {}

  // The arena offset of the calling thread's SiteRecord, or 0.
  uint32_t capture(const Caller& caller);

 private:
  struct Slot {
    const uint64_t* place;
    uint64_t address;
  };

  struct Known {
    Caller caller;
    std::vector<Slot> slots;
    live::SiteRecord native{};
    uint32_t site = 0;
    const Known* next = nullptr;
  };

  const Known* find_native(const Caller& caller);
  const Known* unwind(const Caller& caller, std::atomic<const Known*>& bucket, bool remember);

  std::array<std::atomic<const Known*>, 1024> buckets_{};
  std::mutex mutex_;
  Arena arena_;
  std::deque<Known> known_;
  std::unordered_map<uint32_t, Known> uncached_;  // by arena offset: stacks that have to be unwound each time
};

}  // namespace hangtrace
