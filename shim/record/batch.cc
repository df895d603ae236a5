#include "shim/record/batch.h"

#include <algorithm>

#include "device/captures.h"
#include "dump/base/clock.h"

namespace hangtrace {

using device::Gpu;
using live::Phase;

// Beside an operation of more bytes, the cost of its marks does not show.
constexpr uint64_t kSmallBytes = 1 << 20;

// Two threads on one communicator break NCCL's rules. The second goes unrecorded.
bool Batch::claim(Communicator& communicator) {
  const void* owner = communicator.owner.load(std::memory_order_relaxed);
  if (owner == this) return true;
  claimed_.push_back(&communicator);
  if (owner == nullptr && communicator.owner.compare_exchange_strong(owner, this)) return true;
  communicator.record->uncounted.set(1);
  return false;
}

void Batch::push(const Arguments& arguments, Communicator& communicator, void* stream, uint32_t site,
                 bool in_group) {
  Flow flow = traits(arguments.call).flow;
  // Nothing pairs the calls of these two flows with a peer's.
  if (communicator.stands_in) flow = on_host(flow) ? Flow::Window : Flow::OneSided;
  if (flow != Flow::Teardown) {
    if (!claim(communicator)) return;
    communicator.record->thread.set(thread_);
  }
  ChannelWriter* channel = records_->communicators.channel(communicator, flow, arguments.peer);
  if (channel == nullptr) {
    communicator.record->uncounted.set(1);
    Communicator* stand_in =
        communicator.stands_in ? nullptr : records_->communicators.stand_in(communicator.gpu);
    if (stand_in != nullptr) push(arguments, *stand_in, stream, site, in_group);
    return;
  }
  entries_.push_back({communicator.stands_in ? Arguments{.type = kUnrecorded} : arguments, &communicator,
                      channel, static_cast<device::Stream>(stream), site});
  if (in_group) communicator.record->grouped.set(communicator.record->grouped.get() + 1);
}

void Batch::add(const Request& request, Communicator* communicator, uint32_t site, bool in_group) {
  entries_before_ = entries_.size();
  creations_before_ = creations_.size();
  const Arguments& arguments = request.arguments;
  if (request.action == Request::Action::Create) {
    if (communicator != nullptr && !claim(*communicator)) return;
    records_->creations.begin(request, communicator, {site, records_->sites.name_group(request.name)},
                              creations_);
    for (size_t i = creations_before_; i < creations_.size(); ++i) {
      push(arguments, creations_[i].communicator != nullptr ? *creations_[i].communicator : *communicator,
           nullptr, site, in_group);
    }
    return;
  }
  if (communicator == nullptr) return;
  const Flow flow = traits(arguments.call).flow;
  if (flow == Flow::Collective && arguments.count == 0 && arguments.type != kUnrecorded) return;
  if (has_peer(flow) && !communicator->stands_in &&
      (arguments.peer < 0 || arguments.peer >= communicator->identity.size))
    return;
  push(arguments, *communicator, request.stream, site, in_group);
}

void Batch::added(Result result) {
  for (size_t i = creations_before_; i < creations_.size(); ++i) {
    if (result.is_error()) {
      records_->creations.fail(creations_[i], result);
    } else {
      records_->creations.take_handle(creations_[i], true);
    }
  }
  if (!result.is_error()) return;
  for (size_t i = entries_before_; i < entries_.size(); ++i) entries_[i].communicator->record->grouped.set(0);
  entries_.resize(entries_before_);
  creations_.resize(creations_before_);
}

void Batch::assign_bracket(Entry& entry) {
  Communicator& communicator = *entry.communicator;
  Gpu* gpu = communicator.gpu.load(std::memory_order_acquire);
  if (gpu == nullptr || on_host(entry.channel->flow)) return;
  auto bracket = std::ranges::find_if(
      brackets_, [&](const Bracket& open) { return open.gpu == gpu && open.stream == entry.stream; });
  if (bracket == brackets_.end()) {
    const Gpu::Current current(*gpu);
    const Gpu::Capture capture = current ? gpu->capture(current, entry.stream) : Gpu::Capture::Unusable;
    device::Lane* lane = capture == Gpu::Capture::No
                             ? records_->communicators.lane(communicator, *gpu, entry.stream, thread_)
                             : nullptr;
    if (capture == Gpu::Capture::Unusable) return;
    brackets_.push_back(
        {gpu, entry.stream, lane, lane != nullptr ? lane->begin() : 0, capture == Gpu::Capture::Yes});
    bracket = brackets_.end() - 1;
  }
  entry.bracket = static_cast<uint16_t>(bracket - brackets_.begin());
  if (bracket->capturing) {
    communicator.record->captured.set(1);
    if (!entry.channel->tracked() && !records_->communicators.start_track(*entry.channel))
      communicator.record->uncounted.set(1);
  }
}

// A rank in a stretch is taken to need its peers, so that holds only operations which cannot finish without.
bool Batch::is_small() const noexcept {
  if (entries_.size() > device::kOperationsInAStretch / 2) return false;
  return std::ranges::all_of(entries_, [&](const Entry& entry) {
    const auto answers = [&](const Entry& other) {
      return other.channel->flow == Flow::Recv && other.arguments.peer == entry.arguments.peer;
    };
    const Flow flow = entry.channel->flow;
    const bool needs_peers = flow == Flow::Send ? std::ranges::any_of(entries_, answers)
                                                : flow <= Flow::Recv && !traits(entry.arguments.call).rooted;
    return needs_peers && entry.communicator == entries_.front().communicator && entry.bracket == 0 &&
           bytes(entry.arguments) <= kSmallBytes;
  });
}

void Batch::thin() {
  Bracket& bracket = brackets_.front();
  bracket.is_small = is_small();
  bracket.unopened =
      bracket.is_small && bracket.lane != nullptr && bracket.lane->skips_opening(entries_.size());
}

void Batch::record(Entry& entry, uint64_t now) {
  ChannelWriter& channel = *entry.channel;
  Bracket* bracket = entry.bracket != live::kNone ? &brackets_[entry.bracket] : nullptr;
  device::Lane* lane = bracket != nullptr ? bracket->lane : nullptr;
  const bool capturing = bracket != nullptr && bracket->capturing;
  if (channel.tracked() && bracket != nullptr) {
    entry.shape = records_->ring.intern_shape(channel, entry.arguments, entry.site, 0, capturing);
    bracket->counts = true;
  } else if (channel.tracked()) {
    entry.communicator->record->uncounted.set(1);
  } else if (!capturing) {
    entry.position = channel.record->issued.get() + 1;
  }
  channel.tally(entry.arguments.call, capturing, 1);
  entry.id = records_->ring.append(
      {entry.arguments, launch_, entry.position, lane != nullptr ? bracket->lane_launch : 0,
       reinterpret_cast<uintptr_t>(entry.stream), now, channel.serial, thread_, entry.site, channel.index,
       lane != nullptr ? lane->index() : live::kNone},
      bracket != nullptr && bracket->unopened);
  if (launch_ == 0) launch_ = entry.id;
  if (entry.id == 0 && lane != nullptr) lane->record().lost.set(bracket->lane_launch);
  if (entry.position != 0) channel.record->issued.set(entry.position);
  channel.record->changed.set(now);
  entry.communicator->record->grouped.set(0);
}

void Batch::lose_count(size_t bracket) noexcept {
  // The graph may now open what it never closes, which would look like a wait at every replay.
  const bool is_unbalanced = brackets_[bracket].capturing && !brackets_[bracket].gpu->usable();
  for (const Entry& entry : entries_) {
    if (entry.bracket != bracket || !entry.channel->tracked()) continue;
    entry.communicator->record->uncounted.set(1);
    if (is_unbalanced) entry.channel->record->track.set(0);
  }
}

bool Batch::can_close(const Bracket& bracket, const Completion& completion) noexcept {
  if (completion.kind == Completion::Kind::InsideCall) return true;
  // NCCL's own thread has launched on its own per-thread stream.
  if (device::is_per_thread(bracket.stream)) return false;
  if (completion.kind == Completion::Kind::NextCall &&
      completion.stream != static_cast<void*>(bracket.stream))
    return false;
  // The job may have begun or ended a capture since.
  const Gpu::Current current(*bracket.gpu);
  return current && bracket.gpu->capture(current, bracket.stream) ==
                        (bracket.capturing ? Gpu::Capture::Yes : Gpu::Capture::No);
}

void Batch::place_marks(bool closing, uint64_t now, const Completion& completion) {
  for (size_t index = 0; index < brackets_.size(); ++index) {
    const Bracket& bracket = brackets_[index];
    if (bracket.unopened && !closing) continue;
    counted_.clear();
    for (size_t i = 0; bracket.counts && i < entries_.size(); ++i) {
      const Entry& entry = entries_[i];
      const ChannelWriter& channel = *entry.channel;
      if (entry.bracket != index || !channel.tracked()) continue;
      counted_.insert(
          std::ranges::upper_bound(counted_, channel.track, {}, &device::Counted::track),
          {channel.committed, 0, signature(entry.arguments), channel.track, channel.counter, entry.shape});
    }
    const Gpu::Current current(*bracket.gpu);
    const bool as_opened = can_close(bracket, completion);
    bool placed = false;
    if (bracket.capturing) {
      placed = as_opened && current &&
               bracket.gpu->count_in_graph(current, bracket.stream, counted_, closing, bracket.is_small);
    } else if (bracket.lane == nullptr) {
      placed = as_opened && current && bracket.gpu->count(current, bracket.stream, {}, counted_, closing);
    } else if (!as_opened) {
      bracket.lane->go_blind();
    } else {
      placed = closing ? bracket.lane->close(current, bracket.stream, launch_, counted_)
                       : bracket.lane->open(current, bracket.stream, launch_, now, counted_);
    }
    if (!placed) lose_count(index);
  }
}

void Batch::begin() {
  if (entries_.empty()) return;
  const uint64_t now = now_ns();
  for (Entry& entry : entries_) assign_bracket(entry);
  if (brackets_.size() == 1 && brackets_.front().gpu->is_light()) thin();
  for (Entry& entry : entries_) record(entry, now);
  place_marks(false, now, {});
  if (!creations_.empty()) records_->wake_watchdog();
}

// A non-blocking split returns success at once; only its missing handle shows that it is not done.
bool Batch::continues(Result result) {
  if (result.is_error() || entries_.empty()) return false;
  for (Creation& creation : creations_) records_->creations.take_handle(creation, true);
  return result.in_progress() || awaits_a_handle();
}

bool Batch::awaits_a_handle() const noexcept {
  return std::ranges::any_of(creations_, [](const Creation& creation) {
    return creation.slot != nullptr && creation.handle == nullptr;
  });
}

void Batch::note_in_progress(Result result) noexcept {
  const uint64_t now = now_ns();
  each_communicator([&](const Communicator& communicator) { communicator.record->polled.set(now); });
  for (const Entry& entry : entries_) records_->ring.set_phase(entry.id, Phase::InProgress, result, now);
}

void Batch::settle(const Entry& entry, Result result, uint64_t now) {
  ChannelWriter& channel = *entry.channel;
  Communicator& communicator = *entry.communicator;
  const bool rejected = result.rejected() && channel.flow != Flow::Creation;
  const bool captured = entry.bracket != live::kNone && brackets_[entry.bracket].capturing;
  if (rejected) channel.tally(entry.arguments.call, captured, -1);
  if (rejected && entry.position != 0) {
    channel.record->issued.set(std::min(channel.record->issued.get(), entry.position - 1));
  } else if (entry.position != 0 && channel.flow <= Flow::Recv) {
    channel.commit(signature(entry.arguments));
    records_->ring.intern_shape(channel, entry.arguments, entry.site, entry.position, false);
  }
  // The GPU has counted what NCCL then did not run.
  if (rejected && channel.tracked()) communicator.record->uncounted.set(1);
  // Capturing is not execution: the record was there only in case the call blocked.
  const Phase phase = rejected || captured ? Phase::Rejected
                      : result.is_error()  ? Phase::Failed
                                           : Phase::Returned;
  records_->ring.set_phase(entry.id, phase, result, now);

  const Call call = entry.arguments.call;
  if (rejected || (call != Call::CommDestroy && call != Call::CommAbort)) return;
  if (communicator.owner == nullptr || communicator.owner == this) {
    for (const Communicator::StreamLane& used : communicator.lanes) used.lane->reset();
  }
  records_->communicators.retire(communicator,
                                 call == Call::CommAbort ? MemberState::Aborted : MemberState::Destroyed);
  if (!records_->communicators.any_open()) records_->flush();
}

void Batch::finish(Result result, const Completion& completion) {
  if (!entries_.empty()) {
    place_marks(true, 0, completion);
    const uint64_t now = now_ns();
    for (Creation& creation : creations_) {
      if (result.is_error()) {
        records_->creations.fail(creation, result);
        continue;
      }
      if (completion.kind != Completion::Kind::NextCall)
        records_->creations.take_handle(creation, completion.kind == Completion::Kind::InsideCall);
      records_->creations.finish(creation);
    }
    for (const Entry& entry : entries_) settle(entry, result, now);
    if (result.is_error()) records_->wake_watchdog();
  }
  clear();
}

void Batch::discard() {
  for (const Creation& creation : creations_) records_->creations.fail(creation, {Result::Status::Rejected});
  each_communicator([](const Communicator& communicator) { communicator.record->grouped.set(0); });
  clear();
}

void Batch::clear() noexcept {
  for (Communicator* communicator : claimed_) {
    if (communicator->owner.load(std::memory_order_relaxed) == this)
      communicator->owner.store(nullptr, std::memory_order_release);
  }
  claimed_.clear();
  entries_.clear();
  creations_.clear();
  brackets_.clear();
  launch_ = 0;
}

}  // namespace hangtrace
