#include "dump/live/reader.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "dump/format/periods.h"
#include "dump/format/summary.h"
#include "dump/live/scan.h"
#include "dump/live/sites.h"
#include "dump/live/tracks.h"

namespace hangtrace::live {
namespace {

template <size_t N>
std::string text(const char (&bytes)[N]) {
  return {bytes, strnlen(bytes, N)};
}

std::string text(const Label& label) { return label.written.get() != 0 ? text(peek(label.text).bytes) : ""; }

Duration duration(uint64_t nanoseconds) {
  return Duration(static_cast<int64_t>(std::min(nanoseconds, uint64_t{3} << 60)));
}

void add_launch(const Header& header, std::vector<Membership>& members) {
  const uint64_t id = header.launch.get();
  const auto [rank, size] = std::pair(header.launcher_rank, header.launcher_size);
  if (id != 0 && rank >= 0 && rank < size && size <= 1 << 24)
    members.push_back({.id = id, .size = size, .rank = rank, .origin = Call::Launcher, .reused_id = true});
}

Snapshot describe_process(const Scan& scan) {
  const Header& header = scan.view.header();
  const uint64_t exited = header.exited.get();
  Snapshot snapshot{.instance = header.instance,
                    .host = text(header.host),
                    .pid = header.pid,
                    .job_name = text(header.job_name),
                    .restart = header.restart,
                    .home = header.home.get(),
                    .launcher_rank = header.launcher_rank,
                    .launcher_size = header.launcher_size,
                    .nccl_version = __atomic_load_n(&header.nccl_version, __ATOMIC_RELAXED),
                    .driver_version = static_cast<uint32_t>(header.driver_version.get()),
                    .timeout = scan.timeout,
                    .marks = static_cast<Marks>(header.marks),
                    .clock = header.clock,
                    .started = duration(header.started),
                    .pulse = duration(scan.now),
                    .started_wall = duration(header.started_wall),
                    .exited = exited != 0,
                    .exit_status = static_cast<int32_t>(exited),
                    .terminated = (exited & kTerminated) != 0,
                    .lost = scan.lost,
                    .limits = static_cast<uint32_t>(header.limits.get())};
  snapshot.device_type = text(peek(header.device_type).name);
  for (int32_t ordinal = 0; ordinal < static_cast<int32_t>(kDevices); ++ordinal) {
    Device device{ordinal, text(header.devices[ordinal].uuid), text(header.devices[ordinal].fault)};
    if (!device.uuid.empty() || !device.fault.empty()) snapshot.devices.push_back(std::move(device));
  }
  for (const ScannedCommunicator& communicator : scan.communicators) {
    snapshot.memberships.push_back(communicator.membership);
  }
  add_launch(header, snapshot.memberships);
  if (snapshot.is_starting()) snapshot.home = snapshot.anchor()->id;
  // Its own watchdog may not have noted that yet.
  if (snapshot.home == 0 && !snapshot.memberships.empty()) snapshot.home = snapshot.memberships.front().id;
  return snapshot;
}

class Reader {
 public:
  Reader(const View& view, const Reading& reading)
      : scan_(view, reading), snapshot_(describe_process(scan_)), lane_finished_(scan_.lanes.size()) {}

  Snapshot read(Depth depth, bool vanished) && {
    start_channels();
    for (const ScannedOperation& scanned : scan_.operations) note_progress(scanned);
    select_pending();
    extend_digests();
    read_tracks();
    add_origins();
    for (Channel& channel : snapshot_.channels) {
      std::ranges::sort(channel.checkpoints, {}, &Checkpoint::position);
      const auto twice = std::ranges::unique(channel.checkpoints, {}, &Checkpoint::position);
      channel.checkpoints.erase(twice.begin(), twice.end());
    }
    if (vanished || snapshot_.exited) add_last_meetings();
    if (depth == Depth::Full) add_detail();
    if (depth == Depth::Summary) summarize(snapshot_);
    return std::move(snapshot_);
  }

 private:
  [[nodiscard]] const ScannedCommunicator& owner(const ScannedOperation& scanned) const {
    return scan_.communicators[scan_.channels[scanned.channel].communicator];
  }

  [[nodiscard]] const ScannedLane* lane(const ScannedOperation& scanned) const {
    return scanned.fields.lane < scan_.lanes.size() ? &scan_.lanes[scanned.fields.lane] : nullptr;
  }

  [[nodiscard]] HostState host_state(const ScannedOperation& scanned) const {
    switch (static_cast<Phase>(scanned.stamp.phase)) {
      case Phase::Entered:
        return HostState::Entered;
      case Phase::InProgress:
        return scanned.stamp.aborted != 0 || scan_.since(owner(scanned).polled) < scan_.timeout / 2
                   ? HostState::Entered
                   : HostState::Detached;
      case Phase::Failed:
        return HostState::Failed;
      default:
        return HostState::Returned;
    }
  }

  [[nodiscard]] GpuState gpu_state(const ScannedOperation& scanned) const {
    const ScannedLane* marks = lane(scanned);
    const uint64_t launch = scanned.fields.lane_launch;
    const uint64_t reached_from = scanned.stamp.reached_from(launch);
    if (marks == nullptr) return GpuState::Unknown;
    if (scanned.stamp.aborted != 0) {
      // The GPU may get there after the abort, and stays there if the abort hangs.
      const bool reached = scanned.stamp.aborted == 2 || marks->progress == reached_from;
      return reached ? GpuState::Reached : GpuState::Queued;
    }
    if (marks->progress >= finished_value(launch)) return GpuState::Finished;
    if (marks->stale || (marks->blind_from != 0 && launch >= marks->blind_from) ||
        host_state(scanned) == HostState::Detached) {
      return GpuState::Unknown;
    }
    return marks->progress >= reached_from ? GpuState::Reached : GpuState::Queued;
  }

  [[nodiscard]] bool is_done(const ScannedOperation& scanned) const {
    if (scanned.stamp.aborted != 0 || host_state(scanned) != HostState::Returned) return false;
    return on_host(scan_.channels[scanned.channel].flow) || gpu_state(scanned) == GpuState::Finished;
  }

  // When an abort or a failure ended it, or 0.
  [[nodiscard]] uint64_t stopped(const ScannedOperation& scanned) const {
    if (scanned.stamp.aborted != 0) return owner(scanned).aborted;
    return host_state(scanned) == HostState::Failed ? scanned.returned : 0;
  }

  // An operation waits from the last progress of anything that it may have been queued behind.
  [[nodiscard]] Duration waited(const ScannedOperation& scanned) const {
    uint64_t from = scanned.fields.entered;
    const uint64_t end = stopped(scanned);
    // Progress after an abort does not count. That after `now` does: the pulse goes on during the scan.
    const auto not_before = [&](uint64_t time) {
      if (end == 0 || time <= end) from = std::max(from, time);
    };
    not_before(communicator_moved_[scan_.channels[scanned.channel].communicator]);
    if (const ScannedLane* marks = lane(scanned)) not_before(marks->moved);
    if (gpu_state(scanned) != GpuState::Reached) {
      for (size_t i = 0; i < scan_.lanes.size(); ++i) {
        if (lane_finished_[i] != 0 && lane_finished_[i] < scanned.stamp.id)
          not_before(scan_.lanes[i].finish_moved);
      }
    }
    if (gpu_state(scanned) == GpuState::Queued) not_before(tracks_moved_);
    return scan_.waited(from, end != 0 ? end : scan_.now);
  }

  [[nodiscard]] Operation convert(const ScannedOperation& scanned) const {
    const OperationRecord::Fields& fields = scanned.fields;
    Operation operation{.id = scanned.stamp.id,
                        .launch = fields.launch,
                        .channel = scanned.channel,
                        .position = fields.position,
                        .arguments = fields.arguments,
                        .stream = fields.stream,
                        .thread = fields.thread,
                        .site = fields.site,
                        .host = host_state(scanned),
                        .gpu = gpu_state(scanned),
                        .aborted = scanned.stamp.aborted != 0,
                        .result = static_cast<uint8_t>(scanned.stamp.result),
                        .age = scan_.since(fields.entered)};
    operation.in_stretch = scanned.stamp.unopened != 0 && operation.gpu == GpuState::Reached;
    if (scanned.returned > fields.entered) operation.host_time = duration(scanned.returned - fields.entered);
    return operation;
  }

  void start_channels() {
    communicator_moved_.assign(scan_.communicators.size(), 0);
    for (const ScannedChannel& scanned : scan_.channels) {
      Channel channel{.membership = scanned.communicator,
                      .flow = scanned.flow,
                      .peer = scanned.peer,
                      .issued = scanned.issued,
                      .finished = scanned.issued,
                      .quiet = scan_.since(scanned.record->changed.get()),
                      .captures = scanned.record->captures.get(),
                      .expanded = scanned.record->expanded.get()};
      if (scanned.flow <= Flow::Recv) {
        channel.checkpoints = scanned.checkpoints;
        if (scanned.head.position != 0) channel.checkpoints.push_back(scanned.head);
      }
      if (scanned.track != nullptr)
        tracks_moved_ = std::max(tracks_moved_, scanned.record->track_moved.get());
      snapshot_.channels.push_back(std::move(channel));
    }
  }

  void note_progress(const ScannedOperation& scanned) {
    const ScannedChannel& channel = scan_.channels[scanned.channel];
    const bool done = is_done(scanned);
    if (done ? channel.flow != Flow::Teardown : channel.flow == Flow::Creation)
      last_success_ = scanned.fields.entered;
    if (on_host(channel.flow)) return;
    if (scanned.fields.position != 0)
      snapshot_.channels[scanned.channel].blind = gpu_state(scanned) == GpuState::Unknown;
    if (!done) return;
    lane_finished_[scanned.fields.lane] = scanned.stamp.id;
    uint64_t& moved = communicator_moved_[channel.communicator];
    moved = std::max(moved, lane(scanned)->finish_moved);
  }

  void select_pending() {
    std::vector<uint64_t> oldest_launch(scan_.communicators.size(), 0);
    std::map<uint32_t, const ScannedOperation*> last_blind;
    for (const ScannedOperation& scanned : scan_.operations) {
      if (is_done(scanned)) continue;
      if (stopped(scanned) != 0) note_giving_up(scanned);
      // A job that has worked again since it gave up on an operation no longer waits for that.
      if (stopped(scanned) != 0 && stopped(scanned) < last_success_) continue;
      const ScannedChannel& source = scan_.channels[scanned.channel];
      const GpuState gpu = gpu_state(scanned);
      if (!on_host(source.flow)) {
        if (gpu == GpuState::Unknown && host_state(scanned) != HostState::Entered) {
          if (owner(scanned).membership.state == MemberState::Ready) last_blind[scanned.channel] = &scanned;
          continue;
        }
        // From the moment it is reached, the track speaks for it.
        if (scanned.fields.position == 0 && gpu >= GpuState::Reached &&
            host_state(scanned) == HostState::Returned)
          continue;
      }
      Channel& channel = snapshot_.channels[scanned.channel];
      if (scanned.fields.position != 0)
        channel.finished = std::min(channel.finished, scanned.fields.position - 1);
      if (!on_host(source.flow)) {
        uint64_t& oldest = oldest_launch[source.communicator];
        if (oldest == 0) oldest = scanned.fields.launch;
        if (oldest != scanned.fields.launch) continue;
      }
      add_pending(scanned);
    }
    for (const auto& [channel, scanned] : last_blind) {
      if (snapshot_.channels[channel].blind) add_pending(*scanned);
    }
  }

  // Of the operations that one abort ends, the oldest was stuck.
  void note_giving_up(const ScannedOperation& scanned) {
    const bool was_unfinished = on_host(scan_.channels[scanned.channel].flow) || lane(scanned) != nullptr;
    if (!was_unfinished || stopped(scanned) <= gave_up_ ||
        waited(scanned) < worth_giving_up_after(scan_.timeout))
      return;
    gave_up_ = stopped(scanned);
    snapshot_.given_up = {scanned.fields.arguments.call, scanned.fields.position, waited(scanned)};
  }

  void add_origins() {
    std::map<uint32_t, uint64_t> keys;  // by site
    for (Operation& operation : snapshot_.pending) {
      if (operation.waited < worth_giving_up_after(scan_.timeout)) continue;
      const auto [key, added] = keys.try_emplace(operation.site);
      if (added) key->second = read_site_key(scan_.view, operation.site);
      operation.origin = combine(key->second, static_cast<uint8_t>(operation.arguments.call));
    }
  }

  void add_pending(const ScannedOperation& scanned) {
    snapshot_.pending.push_back(convert(scanned));
    snapshot_.pending.back().waited = waited(scanned);
  }

  // Whether it is settled, though an earlier one of its channel is not. The sieve lets most of those go.
  [[nodiscard]] bool has_overtaken(const ScannedOperation& scanned) const {
    const uint64_t finished = snapshot_.channels[scanned.channel].finished;
    return scanned.fields.position > finished &&
           finished + kRecentCheckpoints < scan_.channels[scanned.channel].head.position &&
           (is_done(scanned) || lane(scanned) == nullptr);
  }

  // Digests are sums, so the ring's operations lead from a channel's head to the positions around it.
  void extend_digests() {
    std::vector<Checkpoint> cursors(scan_.channels.size());
    std::ranges::transform(scan_.channels, cursors.begin(), &ScannedChannel::head);
    const auto step = [&](const ScannedOperation& scanned) {
      Checkpoint& cursor = cursors[scanned.channel];
      Channel& channel = snapshot_.channels[scanned.channel];
      if (channel.flow > Flow::Recv || cursor.position <= 1 || scanned.fields.position != cursor.position)
        return;
      const bool recent =
          cursor.position + kRecentCheckpoints > scan_.channels[scanned.channel].head.position;
      if (!recent && cursor.position <= channel.finished) return;
      cursor = step_back(cursor, scanned.fields.arguments);
      if (recent || cursor.position <= channel.finished + kRecentCheckpoints)
        channel.checkpoints.push_back(cursor);
    };
    if (std::ranges::any_of(scan_.operations, [&](const auto& scanned) { return has_overtaken(scanned); })) {
      scan_.walk(Scan::Order::NewestFirst, [&](const auto& scanned) { return step(scanned), true; });
    } else {
      std::ranges::for_each(std::views::reverse(scan_.operations), step);
    }
    // NCCL may still reject a call that has not returned, so only one that has stayed inside counts.
    std::ranges::transform(scan_.channels, cursors.begin(), &ScannedChannel::head);
    for (const Operation& operation : snapshot_.pending) {
      Checkpoint& cursor = cursors[operation.channel];
      Channel& channel = snapshot_.channels[operation.channel];
      if (channel.flow > Flow::Recv || operation.position != cursor.position + 1) continue;
      if (operation.age < scan_.timeout / 8) continue;
      cursor.digest.add(++cursor.position, signature(operation.arguments));
      channel.checkpoints.push_back(cursor);
    }
  }

  void read_tracks() {
    for (uint32_t index = 0; index < scan_.channels.size(); ++index) {
      if (scan_.channels[index].track == nullptr) continue;
      for (const Operation& operation : read_track(scan_, index, snapshot_.channels[index])) {
        replays_.push_back(operation);
        const uint64_t aborted = scan_.communicators[scan_.channels[index].communicator].aborted;
        if (operation.gpu == GpuState::Reached && (aborted == 0 || aborted >= last_success_)) {
          snapshot_.pending.push_back(operation);
        }
      }
    }
  }

  // A lane knows only when its last operation finished.
  void add_last_meetings() {
    for (const ScannedOperation& scanned : scan_.operations) {
      const ScannedLane* marks = lane(scanned);
      if (marks == nullptr || lane_finished_[scanned.fields.lane] != scanned.stamp.id ||
          !is_finished_by_all(convert(scanned)))
        continue;
      snapshot_.last_meetings.push_back(
          {owner(scanned).membership.id, scanned.fields.position, scan_.since(marks->finish_moved)});
    }
  }

  [[nodiscard]] Duration gpu_time(uint64_t launch) const {
    const RingEntry* marks = scan_.view.ring() + 2 * (launch % scan_.view.slots());
    const RingEntry opening = peek(marks[0]);
    const RingEntry closing = peek(marks[1]);
    const bool both = opening.sequence == launch && closing.sequence == launch && closing.time > opening.time;
    return both ? duration(closing.time - opening.time) : Duration{};
  }

  void add_detail() {
    const Header& header = scan_.view.header();
    auto detail = std::make_shared<Detail>();
    uint64_t oldest = 0;  // of the newest `entries`
    scan_.walk(Scan::Order::NewestFirst, [&, left = header.entries](const ScannedOperation& scanned) mutable {
      oldest = scanned.stamp.id + (left == 0 ? 1 : 0);
      return left-- != 0;
    });
    scan_.walk(Scan::Order::OldestFirst, [&](const ScannedOperation& scanned) {
      const bool unfinished = !is_done(scanned) && gpu_state(scanned) != GpuState::Unknown;
      if (scanned.stamp.id >= oldest || unfinished || host_state(scanned) != HostState::Returned) {
        detail->history.push_back(convert(scanned));
        detail->history.back().gpu_time = gpu_time(scanned.fields.launch);
      }
      return true;
    });
    for (const Operation& operation : replays_) detail->history.push_back(operation);
    for (uint32_t slot = 0; slot < kShapes; ++slot) {
      if (const auto shape = scan_.shape_at(slot)) detail->shapes.push_back(*shape);
    }
    const std::string settings = text(peek(header.settings).lines);
    for (const auto line : std::views::split(settings, '\n')) {
      if (!line.empty()) detail->settings.emplace_back(line.begin(), line.end());
    }
    detail->command = text(header.command);
    read_sites(scan_.view, snapshot_.memberships, *detail);
    snapshot_.detail = std::move(detail);
  }

  Scan scan_;
  Snapshot snapshot_;
  std::vector<uint64_t> lane_finished_;       // per lane, the id of its last finished operation
  std::vector<uint64_t> communicator_moved_;  // when one of its operations last finished
  uint64_t tracks_moved_ = 0;
  uint64_t gave_up_ = 0;
  uint64_t last_success_ = 0;  // when the newest call was made that has finished or that starts afresh
  std::vector<Operation> replays_;
};

}  // namespace

Snapshot read(const View& view, Depth depth, const Reading& reading) {
  return Reader(view, reading).read(depth, reading.vanished);
}

std::vector<Membership> read_memberships(const View& view) {
  std::vector<Membership> memberships;
  for (ScannedCommunicator& scanned : scan_communicators(view))
    memberships.push_back(std::move(scanned.membership));
  add_launch(view.header(), memberships);
  return memberships;
}

}  // namespace hangtrace::live
