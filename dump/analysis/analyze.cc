#include "dump/analysis/analyze.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "dump/analysis/episodes.h"
#include "dump/analysis/grouping.h"
#include "dump/analysis/moment.h"
#include "dump/analysis/omissions.h"
#include "dump/format/periods.h"

namespace hangtrace {
namespace {

// A process that has worked on since its last heartbeat is not what that heartbeat shows. One whose
// heartbeats stop at a neighbour's death has been ended with it.
void drop_overtaken(std::vector<ProcessSnapshots>& processes) {
  std::set<std::pair<uint64_t, Duration>> overtaken;
  std::unordered_map<uint64_t, Duration> last_death;  // by clock
  for (const ProcessSnapshots& process : processes) {
    if (process.latest->died != Duration{})
      last_death[process.latest->clock] = std::max(last_death[process.latest->clock], process.latest->died);
    for (const Snapshot* witness : {process.latest, process.saved}) {
      if (witness == nullptr) continue;
      for (const Sighting& sighting : witness->sightings) {
        if (sighting.outdated) overtaken.emplace(sighting.instance, sighting.pulse);
      }
    }
  }
  const auto is_overtaken = [&](const ProcessSnapshots& process) {
    const Snapshot& last = *process.latest;
    return overtaken.contains({last.instance, last.pulse}) &&
           std::chrono::abs(last.pulse - last_death[last.clock]) > kTogether;
  };
  if (!std::ranges::all_of(processes, is_overtaken)) std::erase_if(processes, is_overtaken);
}

// In most jobs all processes begin with the same communicator, so any one dump gives the id. Where that
// communicator may be another job's too, the oldest process stands for the job.
uint64_t job_id(const Snapshot& oldest) {
  const std::vector<Membership>& members = oldest.memberships;
  if (std::ranges::any_of(members, &Membership::reused_id)) return oldest.instance;
  if (oldest.home == 0) return members.front().id;
  return !oldest.knows().all_state || std::ranges::count(members, oldest.home, &Membership::id) != 0
             ? oldest.home
             : oldest.instance;
}

Report judge(std::vector<ProcessSnapshots> processes, const CheckpointPool& pool, RunBoth run_both,
             const Occasion& occasion) {
  // Ranks that share communicators have near numbers, so in their order the analysis misses the cache less.
  sort_processes(processes, &Snapshot::launcher_rank);
  drop_overtaken(processes);
  uint32_t round = 0;
  for (const ProcessSnapshots& process : processes) {
    if (process.saved != nullptr) round = std::max(round, process.saved->round);
  }
  std::vector<const Snapshot*> latest;
  std::vector<const Snapshot*> saved;
  for (const ProcessSnapshots& process : processes) {
    latest.push_back(process.latest);
    saved.push_back(process.saved != nullptr && process.saved->round == round ? process.saved
                                                                              : process.latest);
  }
  if (round == 0) return judge_moment(latest, pool, 0, occasion);

  Report then;
  Report now;
  run_both([&] { then = judge_moment(saved, pool, round, {.own_timeout = occasion.own_timeout}); },
           [&] { now = judge_moment(latest, pool, 0, occasion); });
  // The answers have the newer stacks.
  if (occasion.answered && !now.mismatch && now.verdict == then.verdict &&
      now.culprit_ranks() == then.culprit_ranks())
    return now;
  Report report = reconcile(std::move(then), std::move(now));
  // A mismatch is reported before its waits are overdue, so they may be in heartbeats alone.
  if (report.mismatch) use_saved_dumps(report, processes);
  return report;
}

}  // namespace

void in_turn(const Task& one, const Task& other) {
  one();
  other();
}

std::vector<Report> analyze(std::span<const Snapshot* const> snapshots, const CheckpointPool& pool,
                            RunBoth run_both, const Occasion& occasion) {
  std::vector<Report> reports;
  std::unordered_set<uint64_t> ids;
  for (std::vector<ProcessSnapshots>& processes : group_into_jobs(snapshots)) {
    const Snapshot& oldest = *processes.front().latest;
    reports.push_back(judge(std::move(processes), pool, run_both, occasion));
    reports.back().asked = occasion.answered.has_value();
    for (const RankInfo& rank : reports.back().ranks) {
      if (occasion.answered && !occasion.answered->contains(rank.snapshot->instance) &&
          !rank.snapshot->gone && !rank.snapshot->exited && !reports.back().ended)
        reports.back().unanswered.push_back(rank.label);
    }
    reports.back().job = ids.insert(job_id(oldest)).second ? job_id(oldest) : oldest.instance;
  }
  return reports;
}

bool sharpen(Report& report) {
  const auto is_unmarked = [](const Link& link) { return link.example.operation.gpu == GpuState::Unknown; };
  if (report.mismatch || report.unchecked != 0 || std::ranges::any_of(report.chain, is_unmarked))
    return false;
  explain_shortfall(report);
  return true;
}

}  // namespace hangtrace
