#include "shim/record/communicators.h"

#include <algorithm>

#include "dump/base/random.h"

namespace hangtrace {
namespace {

constexpr size_t kRetiredKept = 32;
constexpr uint32_t kChannelsOfAStandIn = 2;
constexpr size_t kLanesEach = 64;
constexpr size_t kLanesBeforeReuse = 8;

// Where this thread last found each handle.
constexpr size_t kHints = 16;
[[gnu::tls_model("initial-exec")]] thread_local uint16_t hints[kHints];

}  // namespace

uint16_t Communicators::Pool::take(uint32_t spare) {
  if (free_.size() + capacity_ - used_ <= spare) return live::kNone;
  if (free_.empty()) return static_cast<uint16_t>(used_++);
  const uint16_t index = free_.back();
  free_.pop_back();
  return index;
}

Communicators::Communicators(live::View view, device::Devices& devices) : view_(view), devices_(devices) {}

Communicator* Communicators::find(Handle handle) const noexcept {
  if (handle == nullptr) return nullptr;
  uint16_t& hint = hints[scramble(reinterpret_cast<uintptr_t>(handle)) % kHints];
  if (handles_[hint].load(std::memory_order_acquire) == handle) return slots_[hint].get();
  const auto used = static_cast<uint16_t>(view_.header().communicators.get());
  for (uint16_t index = 0; index < used; ++index) {
    if (handles_[index].load(std::memory_order_acquire) == handle) return slots_[hint = index].get();
  }
  if (!any_stand_in_) return nullptr;
  const std::lock_guard lock(mutex_);
  const auto found = stood_in_for_.find(handle);
  return found != stood_in_for_.end() ? found->second : nullptr;
}

uint32_t Communicators::stand_ins_to_come() const {
  return devices_.count() + 1 - static_cast<uint32_t>(stand_ins_.size());
}

Communicator& Communicators::occupy(uint16_t index, const live::CommunicatorRecord::Identity& identity,
                                    int device, live::BirthRecord birth) {
  if (!slots_[index]) slots_[index] = std::make_unique<Communicator>();
  Communicator& communicator = *slots_[index];
  live::CommunicatorRecord& record = view_.tables().communicators[index];
  communicator.record = &record;
  communicator.identity = identity;
  communicator.index = index;
  live::poke(record.identity, identity);
  live::poke(view_.births()[index], birth);
  for (live::Word* word : {&record.state, &record.error, &record.captured, &record.uncounted, &record.grouped,
                           &record.thread, &record.polled, &record.aborted}) {
    word->set(0);
  }
  record.device.set(static_cast<uint64_t>(device) + 1);
  record.serial.set(communicator.family = ++serial_);
  view_.header().communicators.raise(index + 1U);
  return communicator;
}

Communicator* Communicators::create(const live::CommunicatorRecord::Identity& identity, int device,
                                    live::BirthRecord birth) {
  const std::lock_guard lock(mutex_);
  const uint16_t index = take_evicting(free_communicators_, stand_ins_to_come());
  if (index == live::kNone) {
    view_.note(Limit::Communicators);
    return nullptr;
  }
  Communicator& communicator = occupy(index, identity, device, birth);
  if (anchor_ == nullptr || anchor_->record->serial.get() == 0 || identity.size > anchor_->identity.size)
    anchor_ = &communicator;
  ++open_;
  // Abort comes from any thread, so its channel has to be there already.
  communicator.by_flow[static_cast<size_t>(Flow::Teardown)] = new_channel(communicator, Flow::Teardown, 0);
  return &communicator;
}

Communicator* Communicators::stand_in(device::Gpu* gpu) {
  const std::lock_guard lock(mutex_);
  if (const auto found = stand_ins_.find(gpu); found != stand_ins_.end()) return found->second;
  const uint16_t index = take_evicting(free_communicators_);
  if (index == live::kNone) return nullptr;
  Communicator& communicator =
      occupy(index, {.id = random_id(), .size = 1}, gpu != nullptr ? gpu->ordinal() : -1, {});
  communicator.stands_in = any_stand_in_ = true;
  communicator.gpu = gpu;
  communicator.set_state(MemberState::Ready);
  return stand_ins_[gpu] = &communicator;
}

void Communicators::unbind_from_stand_in(Handle handle) {
  const std::lock_guard lock(mutex_);
  stood_in_for_.erase(handle);
}

// NCCL may hand out an address again before the thread that destroyed its last owner is back here.
void Communicators::bind(Communicator& communicator, Handle handle) {
  if (const Communicator* stale = find(handle)) handles_[stale->index] = nullptr;
  if (communicator.stands_in) {
    const std::lock_guard lock(mutex_);
    stood_in_for_[handle] = &communicator;
  } else {
    handles_[communicator.index] = handle;
  }
}

void Communicators::retire(Communicator& communicator, MemberState state) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::count(retired_, &communicator) != 0) return;
  handles_[communicator.index] = nullptr;
  if (communicator.state() != MemberState::Aborted) communicator.set_state(state);
  --open_;
  // A process that has closed all that it had may leave without running its exit handlers.
  for (const auto& [gpu, stand_in] : stand_ins_)
    stand_in->set_state(open_ == 0 ? MemberState::Destroyed : MemberState::Ready);
  retired_.push_back(&communicator);
  while (retired_.size() > kRetiredKept && evict_oldest()) {
  }
}

bool Communicators::evict_oldest() {
  const auto oldest = std::ranges::find_if(retired_, [&](const Communicator* retired) {
    return retired != anchor_ && retired->owner == nullptr && !retired->has_deferred;
  });
  if (oldest == retired_.end()) return false;
  Communicator& communicator = **oldest;
  retired_.erase(oldest);
  communicator.record->serial.set(0);
  for (ChannelWriter* channel : communicator.by_flow) {
    if (channel != nullptr) free_channel(*channel);
  }
  for (const auto& [peer, channel] : communicator.by_peer) free_channel(*channel);
  for (const Communicator::StreamLane& used : communicator.lanes) devices_.release_lane(*used.lane);
  communicator.by_flow = {};
  communicator.by_peer = {};
  communicator.lanes.clear();
  communicator.child_salts.clear();
  communicator.splits = 0;
  communicator.gpu = nullptr;
  free_communicators_.give(communicator.index);
  return true;
}

uint16_t Communicators::take_evicting(Pool& pool, uint32_t spare) {
  uint16_t index = pool.take(spare);
  while (index == live::kNone && evict_oldest()) index = pool.take(spare);
  return index;
}

void Communicators::free_channel(ChannelWriter& channel) {
  channel.record->serial.set(0);
  if (channel.checkpoints != nullptr)
    free_checkpoints_.give(live::peek(channel.record->identity).checkpoints);
  if (channel.tracked()) free_tracks_.give(channel.track);
  free_channels_.give(channel.index);
}

ChannelWriter* Communicators::new_channel(Communicator& communicator, Flow flow, int32_t peer) {
  const uint16_t index = take_evicting(
      free_channels_, communicator.stands_in ? 0 : kChannelsOfAStandIn * (devices_.count() + 1));
  if (index == live::kNone) {
    view_.note(Limit::Channels);
    return nullptr;
  }
  const uint16_t set = flow <= Flow::Recv ? free_checkpoints_.take() : live::kNone;
  if (index == channels_.size()) channels_.emplace_back();
  live::ChannelRecord& record = view_.tables().channels[index];
  ChannelWriter& channel = channels_[index];
  channel = {.record = &record, .serial = static_cast<uint32_t>(++serial_), .index = index, .flow = flow};
  if (set != live::kNone) {
    channel.checkpoints = view_.tables().checkpoints[set];
    for (live::TrackEntry& entry : view_.tables().checkpoints[set]) live::poke(entry, {});
  }
  live::poke(record.identity, {static_cast<uint32_t>(communicator.record->serial.get()), peer,
                               communicator.index, set, static_cast<uint32_t>(flow)});
  live::poke(record.head, {});
  for (live::Word* word : {&record.issued, &record.changed, &record.track, &record.track_seen,
                           &record.track_moved, &record.captures, &record.expanded})
    word->set(0);
  record.serial.set(serial_);
  view_.header().channels.raise(index + 1U);
  return &channel;
}

ChannelWriter* Communicators::channel(Communicator& communicator, Flow flow, int32_t peer) {
  const uint64_t key = uint64_t{static_cast<uint32_t>(peer)} << 8 | static_cast<uint8_t>(flow);
  if (has_peer(flow)) {
    if (const auto found = communicator.by_peer.find(key); found != communicator.by_peer.end())
      return found->second;
  } else if (ChannelWriter* known = communicator.by_flow[static_cast<size_t>(flow)];
             known != nullptr || flow == Flow::Teardown) {
    return known;
  }
  const std::lock_guard lock(mutex_);
  ChannelWriter* channel = new_channel(communicator, flow, has_peer(flow) ? peer : 0);
  if (channel != nullptr)
    (has_peer(flow) ? communicator.by_peer[key] : communicator.by_flow[static_cast<size_t>(flow)]) = channel;
  return channel;
}

device::Lane* Communicators::lane(Communicator& communicator, device::Gpu& gpu, device::Stream stream,
                                  uint32_t thread) {
  if (!device::is_per_thread(stream)) thread = 0;
  std::vector<Communicator::StreamLane>& lanes = communicator.lanes;
  for (const Communicator::StreamLane& used : lanes) {
    if (used.stream == stream && used.thread == thread) return used.lane;
  }
  const auto idle =
      std::ranges::find_if(lanes, [](const Communicator::StreamLane& used) { return used.lane->idle(); });
  if (lanes.size() >= kLanesBeforeReuse && idle != lanes.end()) {
    *idle = {stream, thread, idle->lane};
    return idle->lane;
  }
  device::Lane* lane = lanes.size() < kLanesEach ? devices_.acquire_lane(gpu) : nullptr;
  if (lane == nullptr) view_.note(Limit::Streams);
  if (lane != nullptr) lanes.push_back({stream, thread, lane});
  return lane;
}

bool Communicators::start_track(ChannelWriter& channel) {
  const std::lock_guard lock(mutex_);
  channel.track = counters_ < device::kCounters ? take_evicting(free_tracks_) : live::kNone;
  if (!channel.tracked()) {
    view_.note(Limit::GraphChannels);
    return false;
  }
  channel.counter = static_cast<uint16_t>(counters_++);
  live::poke(view_.pinned().tracks[channel.track], {});
  channel.record->track.set(channel.track + 1U);
  return true;
}

}  // namespace hangtrace
