// Gives new communicators identities that all their members arrive at alone.
#pragma once

#include "shim/record/communicators.h"
#include "shim/record/links.h"

namespace hangtrace {

// A communicator between the call that creates it and its being ready.
struct Creation {
  const CallSource* source = nullptr;
  Communicator* communicator = nullptr;  // null for a split, whose size and rank come at the end
  live::CommunicatorRecord::Identity identity{};
  Handle* slot = nullptr;  // where NCCL puts the handle; null if there will be none
  Handle handle = nullptr;
  int device = -1;
  Communicator* parent = nullptr;
  uint64_t use = 0;  // the count of a reused id's uses that it raised
  Sharing sharing;
  uint64_t family = 0;        // the parent's, if it shares that one's resources
  live::BirthRecord birth{};  // of a split
};

// Thread-safe.
class Creations {
 public:
  Creations(Communicators& communicators, device::Devices& devices, Links& links)
      : communicators_(communicators), devices_(devices), links_(links) {}

  // Appends one creation per communicator, or none for arguments that NCCL will reject. The caller owns
  // `parent`.
  void begin(const Request& request, Communicator* parent, live::BirthRecord birth,
             std::vector<Creation>& creations);
  // Takes the handle if NCCL has set it. Only while the job is inside a call can its slot be read directly.
  void take_handle(Creation& creation, bool inside_call);
  // A creation with no handle yet is kept until the job turns up with one.
  void finish(Creation creation);
  // A call that NCCL rejected is not counted, since the other members have not made it.
  void fail(const Creation& creation, Result result);
  // The communicator of an unknown handle, if a kept creation is for it. `may_guess` lets a lone creation
  // take a handle that the job has moved out of its slot.
  Communicator* adopt(Handle handle, bool may_guess);

  [[nodiscard]] bool any_ready() const noexcept { return any_ready_.load(std::memory_order_relaxed); }

 private:
  uint64_t next_id(const Request& request, uint64_t& use);

  Communicators& communicators_;
  device::Devices& devices_;
  Links& links_;

  std::mutex mutex_;
  std::unordered_map<uint64_t, uint64_t> uses_;  // of a reused id, by size
  std::vector<Creation> unclaimed_;
  std::atomic<bool> any_unclaimed_{false};
  std::atomic<bool> any_ready_{false};
};

}  // namespace hangtrace
