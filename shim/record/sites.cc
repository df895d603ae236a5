#include "shim/record/sites.h"

#include <unwind.h>

#include <algorithm>

#include "dump/format/frames.h"
#include "shim/stacks/memory.h"
#include "shim/stacks/python.h"
#include "shim/stacks/python_context.h"
#include "shim/stacks/python_values.h"

namespace hangtrace {
namespace {

constexpr size_t kMaxFrames = 64;
constexpr size_t kMaxKnown = 1024;
constexpr size_t kMaxChain = 64;
constexpr size_t kMaxPythonFrames = 32;
constexpr size_t kMaxName = 128;
// The rest of the arena is kept for native frames.
constexpr uint32_t kPythonArenaBytes = live::kArenaBytes / 4 * 3;

struct Walk {
  uintptr_t first;  // frames before this return address are hangtrace's own
  uintptr_t previous_frame = 0;
  size_t count = 0;
  std::array<uint64_t, kMaxFrames> addresses{};
  std::array<const uint64_t*, kMaxFrames> places{};
};

// The return address is the top word of the callee's frame on x86-64, and somewhere in it elsewhere.
__attribute__((no_sanitize("address", "thread"))) const uint64_t* find_place(uintptr_t bottom, uintptr_t top,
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

struct PythonSite {
  std::vector<Frame> frames;
  uint32_t shown_depth = 0;  // in the CallerStack
};

// The innermost frames, and the one that reports show even if it lies beyond them.
PythonSite choose_frames(const python::CallerStack& caller, const python::CallerContext& context) {
  Stack stack;
  std::vector<uint32_t> depths;
  uint32_t depth = 0;
  for (std::optional<Frame>& frame : caller.frames()) {
    if (frame) {
      stack.python.push_back(std::move(*frame));
      depths.push_back(depth);
    }
    ++depth;
  }
  std::ranges::copy(context.borrowed_frames(), std::back_inserter(stack.python));
  depths.resize(stack.python.size(), depth);
  if (stack.python.empty()) return {};
  const size_t shown = users_frame({}, stack) - stack.python.data();
  if (shown > kMaxPythonFrames) stack.python[kMaxPythonFrames] = std::move(stack.python[shown]);
  stack.python.resize(std::min(stack.python.size(), kMaxPythonFrames + (shown >= kMaxPythonFrames ? 1 : 0)));
  return {std::move(stack.python), depths[shown]};
}

}  // namespace

std::optional<uint32_t> Sites::Table::find(uint64_t key) const noexcept {
  for (size_t i = key >> 32;; ++i) {
    const Entry& entry = entries_[i % entries_.size()];
    const uint64_t stored = entry.key.load(std::memory_order_acquire);
    if (stored == (key | 1)) return entry.value;
    if (stored == 0) return std::nullopt;
  }
}

uint32_t Sites::Table::insert(uint64_t key, uint32_t value) noexcept {
  if (const std::optional<uint32_t> earlier = find(key)) return *earlier;
  for (size_t i = key >> 32;; ++i) {
    Entry& entry = entries_[i % entries_.size()];
    if (entry.key.load(std::memory_order_relaxed) != 0) continue;
    entry.value = value;
    entry.key.store(key | 1, std::memory_order_release);
    ++size_;
    return value;
  }
}

// Each match proves that the next frame is laid out as it was, so the checks stay on the live stack.
__attribute__((no_sanitize("address", "thread"))) const Sites::Known* Sites::find_native(
    const Caller& caller) {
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
  // A program may load Python after its first call, and a call from Python then has a new native stack.
  if (remember) python::attach();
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

uint32_t Sites::add_python(const Known& known, const python::CallerStack& stack,
                           const python::CallerContext& context, uint64_t key) {
  PythonSite chosen = choose_frames(stack, context);
  live::SiteRecord record = known.native;
  record.python_count = static_cast<uint16_t>(chosen.frames.size());
  if (const Exception& exception = context.exception(); !exception.type.empty()) {
    record.handles_exception = 1;
    chosen.frames.insert(chosen.frames.end(), {exception.raised, Frame{.function = exception.type}});
  }

  const std::lock_guard lock(mutex_);
  if (!room_for_python_.load(std::memory_order_relaxed)) return known.site;
  std::vector<live::PythonFrameRecord> frames;
  frames.reserve(chosen.frames.size());
  for (const Frame& frame : chosen.frames)
    frames.push_back({arena_.add_text(frame.file), arena_.add_text(frame.function), frame.line});
  record.python = arena_.add(frames.data(), frames.size() * sizeof(live::PythonFrameRecord));
  const uint32_t added = arena_.add(&record, sizeof record);
  const uint32_t site = arena_.full() ? known.site : added;

  if (!stack.key_is_unique())
    key = combine(key, stack.contents(python_sites_.insert(key, chosen.shown_depth)));
  python_sites_.insert(key, site);
  if (python_sites_.crowded() || arena_.full() || added > kPythonArenaBytes) run_out_of_room();
  return site;
}

// PyTorch may configure its own name for the group, which is a number or a hash.
uint32_t Sites::name_group(const char* configured) {
  std::string name = read_text(reinterpret_cast<uintptr_t>(configured), kMaxName);
  if (name.find_first_not_of("0123456789abcdef") == std::string::npos) {
    const std::string described = python::text_in_calling_frames("group_desc", "/torch/distributed/");
    if (!described.empty() && described != "undefined") name = described.substr(0, kMaxName);
  }
  const std::lock_guard lock(mutex_);
  if (name.empty() || !room_for_python_.load(std::memory_order_relaxed)) return 0;
  const uint32_t added = arena_.add_text(name);
  if (added > kPythonArenaBytes) run_out_of_room();
  return added;
}

void Sites::run_out_of_room() {
  room_for_python_.store(false, std::memory_order_relaxed);
  view_.note(Limit::CallSites);
}

uint32_t Sites::capture(const Caller& caller, python::CallerContext& context) {
  const Known& known = *find_native(caller);
  const python::CallerStack stack;
  const uint64_t surroundings = context.update(stack);
  if (stack.size() == 0 && surroundings == 0) return known.site;
  const uint64_t key = combine(stack.key() + surroundings, known.site);
  std::optional<uint32_t> site = python_sites_.find(key);
  if (site && !stack.key_is_unique()) site = python_sites_.find(combine(key, stack.contents(*site)));
  if (site) return *site;
  return room_for_python_.load(std::memory_order_relaxed) ? add_python(known, stack, context, key)
                                                          : known.site;
}

}  // namespace hangtrace
