#include "device/lane.h"

#include <new>
#include <utility>

#include "device/captures.h"

namespace hangtrace::device {

uint64_t Lane::begin() const noexcept {
  const uint64_t launch = record().issued.get() + 1;
  record().issued.set(launch);
  return launch;
}

// The closing mark before it shows that the GPU has come near. That must not hide a wait for another launch,
// and with it a deadlock: so no other lane may be busy, and no graph, whose replays are not seen in time.
bool Lane::skips_opening(size_t operations) noexcept {
  const uint64_t last_id = view_.header().last_id.get();
  if (std::exchange(expected_id_, last_id + operations) != last_id || gpu_.has_captured() ||
      record().blind_from.get() != 0) {
    may_skip_ = 0;
  } else if (may_skip_ > 0) {
    --may_skip_;
    kernels_ = false;
    return true;
  } else if (others_are_idle()) {
    may_skip_ = kLaunchesInAStretch - 1;
  }
  return false;
}

bool Lane::others_are_idle() const noexcept {
  for (uint32_t index = 0; index < view_.header().lanes.get(); ++index) {
    if (index != index_ && !is_idle(index)) return false;
  }
  return true;
}

bool Lane::open(const Gpu::Current& current, Stream stream, uint64_t sequence, uint64_t now,
                std::span<const Counted> counted) noexcept {
  kernels_ = gpu_.afford_kernels(now);
  const bool placed =
      place(current, stream, sequence, live::reached_value(record().issued.get()), kernels_, counted);
  // This mark will speak for any before it that could not be placed.
  if (placed && record().blind_from.get() != 0) record().blind_from.set(0);
  return placed;
}

bool Lane::close(const Gpu::Current& current, Stream stream, uint64_t sequence,
                 std::span<const Counted> counted) noexcept {
  return place(current, stream, sequence, live::finished_value(record().issued.get()),
               kernels_ && gpu_.kernel_may_follow(), counted);
}

bool Lane::place(const Gpu::Current& current, Stream stream, uint64_t sequence, uint64_t value, bool kernel,
                 std::span<const Counted> counted) noexcept {
  Event event = current && !kernel && counted.empty() ? take_event(current) : nullptr;
  if (event == nullptr) {
    const Mark mark = gpu_.mark(index_, sequence, value);
    const bool placed =
        current && (counted.empty() ? gpu_.launch(current, stream, mark)
                                    : gpu_.count(current, stream, mark, counted, value % 2 == 0));
    if (!placed) go_blind();
    return placed;
  }
  if (!gpu_.record(current, event, stream)) {
    go_blind();
    return false;
  }
  // Published after it is recorded: the querying thread must not take its last use for this one.
  const uint64_t next = next_.load(std::memory_order_relaxed);
  Pending& pending = (*events_)[next % kEvents];
  pending.event.store(event, std::memory_order_release);
  pending.value.store(value, std::memory_order_release);
  next_.store(next + 1, std::memory_order_release);
  record().last_event.set(value);
  return true;
}

// The oldest event is free again once the stream is known to be past it.
Event Lane::take_event(const Gpu::Current& current) noexcept {
  if (!events_) events_.reset(new (std::nothrow) std::array<Pending, kEvents>);
  if (!events_) return nullptr;
  const uint64_t oldest = oldest_.load(std::memory_order_relaxed);
  const uint64_t held = next_.load(std::memory_order_relaxed) - oldest;
  const Pending& front = (*events_)[oldest % kEvents];
  const auto is_free = [&] { return front.value.load(std::memory_order_relaxed) <= view_.progress(index_); };
  // The querying thread comes too seldom for a burst, and a plugin has no kernel to take an event's place.
  const size_t batch = gpu_.has_kernels() ? kEventsPerQuery : 1;
  if (held > batch && (oldest + held) % batch == 0 && !is_free()) {
    const Pending& asked = (*events_)[(oldest + batch - 1) % kEvents];
    const Gpu::Relaxed relaxed(gpu_);
    if (gpu_.has_fired(current, asked.event.load(std::memory_order_relaxed)))
      record().event_progress.raise(asked.value.load(std::memory_order_relaxed));
  }
  if (held > 0 && is_free()) {
    oldest_.store(oldest + 1, std::memory_order_release);
    return front.event.load(std::memory_order_relaxed);
  }
  return held < kEvents ? gpu_.new_event(current) : nullptr;
}

void Lane::go_blind() const noexcept { record().blind_from.swap(0, record().issued.get()); }

void Lane::reset() const noexcept {
  record().event_progress.raise(live::finished_value(record().issued.get()));
  record().blind_from.set(0);
}

// A slot may be reused under the querying thread's feet, but only for a later mark, and if that has fired so
// has the one it replaced. So only "fired" is ever believed.
void Lane::query_events(const Gpu::Current& current) noexcept {
  uint64_t end = next_.load(std::memory_order_acquire);
  uint64_t begin = oldest_.load(std::memory_order_acquire);
  if (record().last_event.get() <= view_.progress(index_)) return;
  for (uint64_t middle = end - 1; begin < end && current; middle = begin + (end - begin) / 2) {
    const Pending& pending = (*events_)[middle % kEvents];
    const uint64_t value = pending.value.load(std::memory_order_acquire);
    if (value <= view_.progress(index_) ||
        gpu_.has_fired(current, pending.event.load(std::memory_order_acquire))) {
      record().event_progress.raise(value);
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
}

}  // namespace hangtrace::device
