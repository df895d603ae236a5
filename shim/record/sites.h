// Call sites: the stack behind each operation.
#pragma once

#include <array>
#include <deque>
#include <mutex>
#include <optional>

#include "shim/record/arena.h"
#include "shim/record/request.h"

namespace hangtrace {
namespace python {
class CallerContext;
class CallerStack;
}  // namespace python

// Unwinding takes microseconds, and a job calls from the same few places all day. So a stack is unwound
// once, noting where its return addresses lie; a later call from the same address and depth only checks
// that they are still there. Python frames are likewise named once, and afterwards only hashed. When there
// is no room left for them, new sites get native frames only.
//
// Thread-safe. A site that has been seen before takes no lock, allocation or system call.
class Sites {
 public:
  explicit Sites(live::View view) : view_(view), arena_(view) {}

  // The arena offset of the calling thread's SiteRecord, or 0.
  uint32_t capture(const Caller& caller, python::CallerContext& context);
  // The arena offset of a name for the communicator that the calling thread is making, or 0.
  uint32_t name_group(const char* configured);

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

  // From hashes to numbers. Anyone may read; a writer holds the mutex, and nothing is ever removed.
  class Table {
   public:
    [[nodiscard]] std::optional<uint32_t> find(uint64_t key) const noexcept;
    // Returns the key's value, which is an earlier one if it had any. Stop soon after `crowded`.
    uint32_t insert(uint64_t key, uint32_t value) noexcept;
    [[nodiscard]] bool crowded() const noexcept { return size_ >= entries_.size() / 2; }

   private:
    struct Entry {
      std::atomic<uint64_t> key{0};  // odd once it is in use
      uint32_t value = 0;
    };

    std::array<Entry, 8192> entries_{};
    size_t size_ = 0;
  };

  const Known* find_native(const Caller& caller);
  const Known* unwind(const Caller& caller, std::atomic<const Known*>& bucket, bool remember);
  uint32_t add_python(const Known& known, const python::CallerStack& stack,
                      const python::CallerContext& context, uint64_t key);
  void run_out_of_room();

  std::array<std::atomic<const Known*>, 1024> buckets_{};
  std::mutex mutex_;
  live::View view_;
  Arena arena_;
  std::deque<Known> known_;
  std::unordered_map<uint32_t, Known> uncached_;  // by arena offset: stacks that have to be unwound each time
  // A stack's key leads to its site. Where that key is not unique, it leads to the depth of the frame that
  // reports show, and the key combined with that frame's contents leads to the site.
  Table python_sites_;
  std::atomic<bool> room_for_python_{true};
};

}  // namespace hangtrace
