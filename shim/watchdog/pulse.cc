#include "shim/watchdog/pulse.h"

#include <span>

#include "dump/base/clock.h"
#include "dump/format/periods.h"

namespace hangtrace {

void Pulse::beat() noexcept {
  const std::lock_guard lock(mutex_);
  live::Tables& tables = view_.tables();
  live::Header& header = tables.header;
  const uint64_t now = now_ns();
  // Time in which the whole process stood still, as under SIGSTOP or a debugger, is nobody's wait.
  const Duration gap(static_cast<int64_t>(now - header.pulse.get()));
  if (gap > stale_after(Duration(static_cast<int64_t>(header.timeout)))) header.resumed.set(now);
  for (uint32_t index = 0; index < header.lanes.get(); ++index) {
    live::LaneRecord& lane = tables.lanes[index];
    const uint64_t progress = view_.progress(index);
    if (progress == lane.seen.get()) continue;
    if (progress / 2 != lane.seen.get() / 2) lane.finish_moved.set(now);
    lane.moved.set(now);
    lane.seen.set(progress);
  }
  for (uint32_t index = 0; index < header.channels.get(); ++index) {
    live::ChannelRecord& channel = tables.channels[index];
    const uint64_t track = channel.track.get();
    if (track == 0 || tables.communicators[live::peek(channel.identity).communicator].aborted.get() != 0)
      continue;
    const live::TrackProgress progress =
        live::read_progress(view_.pinned().tracks[track - 1], channel.issued.get());
    if (progress.reached + progress.finished == channel.track_seen.get()) continue;
    channel.track_moved.set(now);
    channel.track_seen.set(progress.reached + progress.finished);
  }
  header.pulse.set(now);
}

uint64_t Pulse::progress() const noexcept {
  const live::Tables& tables = view_.tables();
  uint64_t sum = tables.header.last_id.get() + live::mailbox_of(view_).outside_changes.get();
  for (const live::LaneRecord& lane : std::span(tables.lanes, tables.header.lanes.get()))
    sum += lane.seen.get();
  for (const live::ChannelRecord& channel : std::span(tables.channels, tables.header.channels.get()))
    sum += channel.track_seen.get();
  for (const live::CommunicatorRecord& one :
       std::span(tables.communicators, tables.header.communicators.get()))
    sum += one.state.get();
  return sum;
}

Snapshot Pulse::snapshot(live::Depth depth) {
  beat();
  // A long read must not hold up the pulse, and any earlier bookmark will do.
  std::unique_lock lock(mutex_);
  live::Bookmark bookmark = bookmark_;
  lock.unlock();
  Snapshot own = live::read(view_, depth, {.bookmark = &bookmark});
  lock.lock();
  bookmark_ = std::move(bookmark);
  lock.unlock();
  live::read_mailbox(live::mailbox_of(view_), own);
  if (depth == live::Depth::Full) live::read_links(live::links_of(view_), own);
  return own;
}

}  // namespace hangtrace
