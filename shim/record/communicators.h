// The communicators that this process knows, with their channels and lanes.
#pragma once

#include <array>
#include <deque>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "device/devices.h"
#include "shim/record/channel_writer.h"
#include "shim/record/request.h"

namespace hangtrace {

class Deferred;

// Never freed, only reused, so a late caller can do no harm. NCCL allows one thread at a time on a
// communicator; `owner` holds callers to that, and guards every member that is not atomic.
struct alignas(64) Communicator {
  struct StreamLane {
    device::Stream stream;
    uint32_t thread;  // for a per-thread stream, or 0
    device::Lane* lane;
  };

  live::CommunicatorRecord* record = nullptr;
  live::CommunicatorRecord::Identity identity{};
  uint16_t index = 0;
  bool stands_in = false;  // see Communicators::stand_in
  std::atomic<const void*> owner{nullptr};
  std::atomic<device::Gpu*> gpu{nullptr};
  std::atomic<uint64_t> family{0};  // equal for those that share resources
  Sharing sharing;                  // as configured
  std::array<ChannelWriter*, static_cast<size_t>(Flow::Teardown) + 1> by_flow{};
  std::unordered_map<uint64_t, ChannelWriter*> by_peer;
  std::vector<StreamLane> lanes;
  uint64_t splits = 0;
  std::vector<uint64_t> child_salts;  // the salts of the shrinks and grows made from it

  std::mutex deferred_mutex;
  std::atomic<bool> has_deferred{false};
  std::shared_ptr<Deferred> deferred;

  [[nodiscard]] MemberState state() const noexcept { return static_cast<MemberState>(record->state.get()); }
  void set_state(MemberState state) const noexcept { record->state.set(static_cast<uint64_t>(state)); }
};

// Thread-safe. Finding a communicator that has a record of its own, or a channel or lane that it already has,
// takes no lock.
class Communicators {
 public:
  Communicators(live::View view, device::Devices& devices);

  [[nodiscard]] Communicator* find(Handle handle) const noexcept;
  // Null if there are too many. Its record is published, in the state Creating.
  Communicator* create(const live::CommunicatorRecord::Identity& identity, int device,
                       live::BirthRecord birth);
  // What finds no room in the tables is recorded on a communicator of one rank, for which room is kept: so
  // its waits are seen, but paired with nothing. There is one for each GPU, and one for no marks.
  Communicator* stand_in(device::Gpu* gpu);
  // A stand-in may have many handles.
  void bind(Communicator& communicator, Handle handle);
  void unbind_from_stand_in(Handle handle);
  // Its record stays for a while, as evidence.
  void retire(Communicator& communicator, MemberState state);
  [[nodiscard]] bool any_open() const noexcept { return open_ > 0; }
  template <class Visit>
  void each(Visit visit) {
    for (uint64_t index = 0; index < view_.header().communicators.get(); ++index) visit(*slots_[index]);
  }

  // These return null or false when a table is full. The caller owns the communicator.
  ChannelWriter* channel(Communicator& communicator, Flow flow, int32_t peer);
  device::Lane* lane(Communicator& communicator, device::Gpu& gpu, device::Stream stream, uint32_t thread);
  bool start_track(ChannelWriter& channel);

 private:
  // Hands out the indices of a table, those that were given back first.
  class Pool {
   public:
    explicit Pool(uint32_t capacity) : capacity_(capacity) {}
    // Leaves `spare` of them.
    uint16_t take(uint32_t spare = 0);
    void give(uint16_t index) { free_.push_back(index); }

   private:
    uint32_t capacity_;
    uint32_t used_ = 0;
    std::vector<uint16_t> free_;
  };

  ChannelWriter* new_channel(Communicator& communicator, Flow flow, int32_t peer);
  Communicator& occupy(uint16_t index, const live::CommunicatorRecord::Identity& identity, int device,
                       live::BirthRecord birth);
  [[nodiscard]] uint32_t stand_ins_to_come() const;
  uint16_t take_evicting(Pool& pool, uint32_t spare = 0);
  bool evict_oldest();
  void free_channel(ChannelWriter& channel);

  live::View view_;
  device::Devices& devices_;
  std::array<std::atomic<Handle>, live::kCommunicators> handles_{};
  std::array<std::unique_ptr<Communicator>, live::kCommunicators> slots_;
  std::atomic<uint32_t> open_{0};

  std::atomic<bool> any_stand_in_{false};

  mutable std::mutex mutex_;
  std::unordered_map<const device::Gpu*, Communicator*> stand_ins_;
  std::unordered_map<Handle, Communicator*> stood_in_for_;
  uint64_t serial_ = 0;
  std::deque<ChannelWriter> channels_;
  std::deque<Communicator*> retired_;
  const Communicator* anchor_ =
      nullptr;  // the first of the largest; it links the job, so it is never evicted
  Pool free_communicators_{live::kCommunicators};
  Pool free_channels_{live::kChannels};
  Pool free_checkpoints_{live::kCheckpointSets};
  Pool free_tracks_{live::kTracks};
  uint32_t counters_ = 0;
};

}  // namespace hangtrace
