#include "dump/analysis/outdated.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "dump/analysis/grouping.h"
#include "dump/analysis/job.h"
#include "dump/format/periods.h"
#include "dump/format/summary.h"

namespace hangtrace {
namespace {

// A root or a sender finishes small operations that nobody has received, but NCCL buffers only a few.
constexpr uint64_t kMostAhead = 256;

bool is_counted(const Snapshot& snapshot, const Channel& channel) {
  const Membership& member = snapshot.memberships[channel.membership];
  return channel.flow <= Flow::Recv && !channel.blind && !member.uncounted && member.error == 0 &&
         member.state != MemberState::Aborted;
}

// By sequence, the position that every member must have reached.
using Floors = std::unordered_map<uint64_t, uint64_t>;

void raise(Floors& floors, const Snapshot& snapshot, const std::unordered_set<uint64_t>& mixed) {
  const auto raise_to = [&](const Channel& channel, uint64_t position) {
    if (!is_counted(snapshot, channel) || mixed.contains(snapshot.memberships[channel.membership].id)) return;
    uint64_t& floor = floors[sequence_of(snapshot, channel)];
    floor = std::max(floor, position);
  };
  for (const Channel& channel : snapshot.channels)
    raise_to(channel,
             channel.finished - std::min(channel.finished, channel.flow == Flow::Recv ? 0 : kMostAhead));
  if (!snapshot.detail) return;
  for (const Operation& operation : snapshot.detail->history) {
    if (is_finished_by_all(operation)) raise_to(snapshot.channels[operation.channel], operation.position);
  }
}

bool is_below(const Floors& floors, const Snapshot& snapshot) {
  const auto is_behind = [&](const Channel& channel) {
    const auto floor = floors.find(sequence_of(snapshot, channel));
    return is_counted(snapshot, channel) && floor != floors.end() && channel.issued < floor->second;
  };
  if (std::ranges::any_of(snapshot.channels, is_behind)) return true;
  // A channel that does not exist yet is at position 0.
  std::vector<bool> used(snapshot.memberships.size());
  for (const Channel& channel : snapshot.channels) {
    if (channel.flow == Flow::Collective) used[channel.membership] = true;
  }
  for (size_t i = 0; i < used.size(); ++i) {
    const auto floor = floors.find(snapshot.memberships[i].id);
    if (!used[i] && !snapshot.memberships[i].uncounted && floor != floors.end() && floor->second > 0)
      return true;
  }
  return std::ranges::any_of(snapshot.pending, [&](const Operation& operation) {
    const Channel& channel = snapshot.channels[operation.channel];
    const auto floor = floors.find(sequence_of(snapshot, channel));
    return operation.gpu == GpuState::Queued && operation.position != 0 && is_counted(snapshot, channel) &&
           floor != floors.end() && operation.position <= floor->second;
  });
}

bool is_overdue(const Snapshot& snapshot) {
  return std::ranges::any_of(
      snapshot.pending, [&](const Operation& operation) { return operation.waited >= snapshot.timeout; });
}

// Ranks print lines because their heartbeats do not arrive, so the last one that did may be of any age.
bool was_moving(const Snapshot& snapshot) {
  return snapshot.knows().liveness && !snapshot.exited && !snapshot.gone && !is_overdue(snapshot) &&
         std::ranges::any_of(snapshot.channels,
                             [&](const Channel& channel) { return channel.quiet < snapshot.timeout / 2; });
}

bool is_line(const Snapshot* snapshot) { return !snapshot->knows().liveness; }

}  // namespace

std::vector<const Snapshot*> forget_outdated(std::span<Snapshot* const> snapshots) {
  std::vector<const Snapshot*> outdated;
  if (std::ranges::none_of(snapshots, is_line)) return outdated;
  for (const std::vector<ProcessSnapshots>& job : group_into_jobs(snapshots)) {
    if (std::ranges::none_of(job, is_line, &ProcessSnapshots::latest)) continue;
    std::vector<const Snapshot*> latest(job.size());
    std::ranges::transform(job, latest.begin(), &ProcessSnapshots::latest);
    const std::unordered_set<uint64_t> mixed = Job(latest, 0).mixed_ids();
    Floors floors;
    bool stuck = false;
    for (const ProcessSnapshots& process : job) {
      raise(floors, *process.latest, mixed);
      stuck = stuck || (is_line(process.latest) && is_overdue(*process.latest));
    }
    for (const ProcessSnapshots& process : job) {
      const Snapshot& snapshot = *process.latest;
      if (is_below(floors, snapshot) || (stuck && was_moving(snapshot))) outdated.push_back(&snapshot);
    }
  }
  std::ranges::sort(outdated);
  for (Snapshot* snapshot : snapshots) {
    if (std::ranges::binary_search(outdated, snapshot)) forget_positions(*snapshot);
  }
  return outdated;
}

bool was_just_busy(const Snapshot& snapshot) {
  return std::ranges::any_of(snapshot.channels,
                             [&](const Channel& channel) { return channel.quiet < snapshot.timeout / 2; });
}

void doubt_old_heartbeats(Report& report, const Occasion& occasion) {
  const auto is_unheard = [&](const Culprit& culprit) {
    const Snapshot* last = culprit.rank.snapshot;
    return culprit.cause == Cause::NotCalled && last->knows().liveness && last->knows().ages &&
           last->round == 0 && was_just_busy(*last) &&
           report.waits.front().rank.snapshot->pulse_wall() - last->pulse_wall() > stale_after(last->timeout);
  };
  if (report.verdict == Verdict::Missing && !report.waits.empty() && !report.culprits.empty() &&
      std::ranges::all_of(report.culprits, is_unheard)) {
    report.verdict = Verdict::Unknown;
    report.cause = Cause::Unheard;
    report.others = std::exchange(report.culprits, {});
  }
  if (report.verdict != Verdict::Healthy || report.ended) return;
  // An overdue wait looks harmless if a rank's last heartbeat shows it just arriving.
  for (const RankInfo& rank : report.ranks) {
    if (!report.lull || report.lull->wait.operation.waited < rank.snapshot->timeout) break;
    const Duration behind = report.lull->wait.rank.snapshot->pulse_wall() - rank.snapshot->pulse_wall();
    if (rank.presence != Presence::Running || behind <= too_old_after(occasion.pace_of(*rank.snapshot)))
      continue;
    report.verdict = Verdict::Unknown;
    report.cause = Cause::Outrun;
    report.others = {{rank, Cause::Outrun}};
    report.waits = {std::exchange(report.lull, std::nullopt)->wait};
    return;
  }
  Duration youngest = Duration::max();
  for (const RankInfo& rank : report.ranks) {
    const Snapshot& snapshot = *rank.snapshot;
    const Duration age = occasion.wall_clock.value_or(Duration{}) - snapshot.pulse_wall();
    if (!snapshot.knows().liveness || !snapshot.knows().ages ||
        age <= too_old_after(occasion.pace_of(snapshot)))
      return;
    youngest = std::min(youngest, age);
  }
  report.verdict = Verdict::Unknown;
  report.cause = Cause::Stale;
  report.stale_for = youngest;
  report.lull.reset();
}

void doubt_health(Report& report) {
  if (report.verdict != Verdict::Healthy || std::ranges::none_of(report.ranks, is_line, &RankInfo::snapshot))
    return;
  report.verdict = Verdict::Unknown;
  report.cause = Cause::Unheard;
}

}  // namespace hangtrace
