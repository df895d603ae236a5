#include "dump/live/tracks.h"

#include <algorithm>
#include <map>

namespace hangtrace::live {
namespace {

std::map<uint64_t, TrackEntry> sealed_entries(const Track& track, uint64_t base, uint64_t reached) {
  std::map<uint64_t, TrackEntry> entries{{base, TrackEntry{}}};
  const auto keep = [&](const TrackEntry& shared) {
    const TrackEntry entry = peek(shared);
    if (entry.seal == entry.expected_seal() && entry.position() > base && entry.position() <= reached) {
      entries[entry.position()] = entry;
    }
  };
  std::ranges::for_each(track.recent, keep);
  std::ranges::for_each(track.checkpoints, keep);
  return entries;
}

}  // namespace

std::vector<Operation> read_track(const Scan& scan, uint32_t index, Channel& channel) {
  const ScannedChannel& scanned = scan.channels[index];
  const ChannelRecord& record = *scanned.record;
  const Checkpoint base = scanned.head;
  const uint64_t aborted = scan.communicators[scanned.communicator].aborted;
  const TrackProgress progress =
      aborted != 0 ? TrackProgress{record.aborted_reached.get(), record.aborted_finished.get()}
                   : read_progress(*scanned.track, base.position);
  const bool moving = record.track_seen.get() != progress.reached + progress.finished;
  const Duration waited =
      moving ? Duration{} : scan.waited(record.track_moved.get(), aborted != 0 ? aborted : scan.now);
  const std::map<uint64_t, TrackEntry> entries =
      sealed_entries(*scanned.track, base.position, progress.reached);

  channel.replayed = true;
  channel.issued = std::max(channel.issued, progress.reached);
  if (channel.finished >= base.position) channel.finished = progress.finished;
  channel.quiet = std::min(channel.quiet, waited);
  channel.unordered = peek(scanned.track->overlapped) != 0;
  if (channel.unordered) channel.checkpoints.clear();
  // Marks that run together leave the sum right only once all of them are done.
  if (channel.unordered && progress.reached == progress.finished && waited >= scan.timeout / 16) {
    channel.checkpoints.push_back({progress.reached, {0, base.digest.plain + peek(scanned.track->plain)}});
  }

  std::vector<Operation> operations;
  const auto add = [&](uint64_t position, const Shape& shape, bool in_stretch) {
    const bool finished = position <= progress.finished;
    operations.push_back({.channel = index,
                          .position = position,
                          .arguments = shape.arguments,
                          .site = shape.site,
                          .gpu = finished ? GpuState::Finished : GpuState::Reached,
                          .aborted = !finished && aborted != 0,
                          .age = waited,
                          .waited = finished ? Duration{} : waited,
                          .in_stretch = in_stretch && !finished});
  };
  const uint64_t oldest = progress.finished + 1;
  const bool oldest_forgotten = oldest <= progress.reached && !entries.contains(oldest);
  for (const auto& [position, entry] : entries) {
    if (position == base.position) continue;
    // Until an operation finishes, a mark on another stream may yet show that it was counted out of turn.
    const bool trusted = !channel.unordered && (position <= progress.finished || waited >= scan.timeout / 2);
    if (trusted) {
      channel.checkpoints.push_back(
          {position, {base.digest.ordered + entry.digest.ordered, base.digest.plain + entry.digest.plain}});
    }
    if (position + kTrackHistory <= progress.reached) continue;
    // The shape's slot may have gone to another since; the step in the digest tells.
    std::optional<Shape> shape = scan.shape_at(entry.shape());
    const auto previous = entries.find(position - 1);
    if (shape && (shape->channel != index ||
                  (previous != entries.end() && !channel.unordered &&
                   entry.digest.plain - previous->second.digest.plain != signature(shape->arguments)))) {
      shape.reset();
    }
    add(position, shape.value_or(Shape{}), entry.is_in_stretch());
  }
  if (oldest_forgotten) {
    add(oldest, {}, false);
    std::ranges::sort(operations, {}, &Operation::position);
  }
  return operations;
}

}  // namespace hangtrace::live
