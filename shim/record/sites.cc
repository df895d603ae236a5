#include "shim/record/sites.h"

#include <unwind.h>

#include <algorithm>

namespace hangtrace {
namespace {

constexpr size_t kMaxFrames = 64;
constexpr size_t kMaxKnown = 1024;
constexpr size_t kMaxChain = 64;

struct Walk {
  uintptr_t first;  // frames before this return address are hangtrace's own
  uintptr_t previous_frame = 0;
  size_t count = 0;
  std::array<uint64_t, kMaxFrames> addresses{};
  std::array<const uint64_t*, kMaxFrames> places{};
};

// The return address is the top word of the callee's frame on x86-64, and somewhere in it elsewhere.
[[gnu::no_sanitize("address", "thread")]] const uint64_t* find_place(uintptr_t bottom, uintptr_t top,
                                                                     uint64_t address) {
  constexpr uintptr_t kMaxFrameSize = 1 << 16;
  for (uintptr_t place = top - 8; place >= bottom && top - place <= kMaxFrameSize; place -= 8) {
    if (*reinterpret_cast<const uint64_t*>(place) == address) return reinterpret_cast<const uint64_t*>(place);
#ifdef __x86_64__
    break;
#endif
  }
  return nullptr;
}

_Unwind_Reason_Code visit_frame(_Unwind_Context* context, void* data) {
  Walk& walk = *static_cast<Walk*>(data);
  const uintptr_t address = _Unwind_GetIP(context);
  const uintptr_t frame = _Unwind_GetCFA(context);
  if (address == 0) return _URC_END_OF_STACK;
  if (walk.count > 0 || address == walk.first) {
    walk.addresses[walk.count] = address;
    walk.places[walk.count++] = find_place(walk.previous_frame, frame, address);
  }
  walk.previous_frame = frame;
  return walk.count < kMaxFrames ? _URC_NO_REASON : _URC_END_OF_STACK;
}

}  // namespace

// Each match proves that the next frame is laid out as it was, so the checks stay on the live stack.
[[gnu::no_sanitize("address", "thread")]] const Sites::Known* Sites::find_native(const Caller& caller) {
  std::atomic<const Known*>& bucket =
      buckets_[scramble(caller.return_address + caller.frame) % buckets_.size()];
  size_t chain = 0;
  for (const Known* known = bucket.load(std::memory_order_acquire); known != nullptr;
       known = known->next, ++chain) {
    if (known->caller.return_address != caller.return_address || known->caller.frame != caller.frame)
      continue;
    const Slot* slot = known->slots.data();
    const Slot* end = slot + known->slots.size();
    while (slot != end && *slot->place == slot->address) ++slot;
    if (slot == end) return known;
  }
  return unwind(caller, bucket, chain < kMaxChain);
}

const Sites::Known* Sites::unwind(const Caller& caller, std::atomic<const Known*>& bucket, bool remember) {
  Walk walk{caller.return_address};
  _Unwind_Backtrace(visit_frame, &walk);
  if (walk.count == 0) walk.addresses[walk.count++] = caller.return_address;
  Known known{caller};
  for (size_t i = 0; i < walk.count; ++i) {
    remember = remember && walk.places[i] != nullptr;
    known.slots.push_back({walk.places[i], walk.addresses[i]});
  }

  const std::lock_guard lock(mutex_);
  known.native = {arena_.add_native({walk.addresses.data(), walk.count}), static_cast<uint32_t>(walk.count)};
  known.site = arena_.add(&known.native, sizeof known.native);
  if (!remember || known_.size() >= kMaxKnown) {
    known.slots = {};
    return &uncached_.try_emplace(known.site, known).first->second;
  }
  known.next = bucket.load(std::memory_order_relaxed);
  bucket.store(&known_.emplace_back(std::move(known)), std::memory_order_release);
  return &known_.back();
}

uint32_t Sites::capture(const Caller& caller) { return find_native(caller)->site; }

}  // namespace hangtrace
