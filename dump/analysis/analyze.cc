#include "dump/analysis/analyze.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "dump/analysis/alignment.h"
#include "dump/analysis/chain.h"
#include "dump/analysis/episodes.h"
#include "dump/analysis/grouping.h"
#include "dump/analysis/limits.h"

namespace hangtrace {
namespace {

// A silent rank's last heartbeat may show a wait that has ended since. That wait holds nobody up once the
// peers that are heard have finished the operation.
bool is_bygone(const Job& job, Launches& launches, const Launch& launch) {
  const auto is_silent = [&](uint32_t rank) { return job.process_of(rank).presence == Presence::Silent; };
  return is_silent(launch.rank) && std::ranges::all_of(launch.operations, [&](const Operation* operation) {
           bool any_finished = false;
           for (const Attendee& attendee : launches.meeting(launch, *operation).attendees) {
             if (attendee.member == nullptr || is_silent(attendee.member->rank)) continue;
             if (attendee.arrival != Arrival::Finished) return false;
             any_finished = true;
           }
           return any_finished;
         });
}

// The waiting launches that `is_root` picks, by rank. Those with detail come first, to serve as examples.
template <class IsRoot>
std::vector<uint32_t> find_roots(const Job& job, Launches& launches, IsRoot is_root) {
  std::vector<uint32_t> roots;
  std::vector<uint32_t> plain;
  for (const uint32_t rank : job.by_label) {
    for (const uint32_t index : launches.of_rank(rank)) {
      const Launch& launch = launches[index];
      if (is_root(launch) && launches.waits(launch) && !is_bygone(job, launches, launch))
        (job.snapshot_of(rank).detail ? roots : plain).push_back(index);
    }
  }
  roots.insert(roots.end(), plain.begin(), plain.end());
  return roots;
}

// Follows the roots, and reports the gravest of the endings that `counts` allows.
template <class Counts>
bool follow(const Job& job, Launches& launches, const std::vector<uint32_t>& roots, Counts counts,
            Report& report) {
  if (roots.empty()) return false;
  const WaitGraph graph(job, launches, roots);
  std::vector<Ending> endings = classify_ends(job, launches, graph);
  std::erase_if(endings, [&](const Ending& ending) { return !counts(ending); });
  if (endings.empty()) return false;

  const Ending& gravest = endings.front();
  report.verdict = gravest.verdict;
  report.cause = gravest.cause;
  for (const Ending& ending : endings) {
    // A rank that is busy with other work is not blamed beside one that has stopped.
    const bool blamed = ending.verdict == gravest.verdict && ending.verdict != Verdict::Unknown &&
                        ending.provisional == gravest.provisional;
    std::ranges::copy(ending.culprits, std::back_inserter(blamed ? report.culprits : report.others));
  }
  report.provisional = gravest.provisional || gravest.verdict == Verdict::Unknown;
  const auto label = [](const Culprit& culprit) { return culprit.rank.label; };
  std::ranges::stable_sort(report.culprits, {}, label);
  std::ranges::stable_sort(report.others, {}, label);
  trace_chain(job, launches, graph, roots.size(), gravest, report);
  return true;
}

// A crash is certain, so those who need the rank do not have to wait out the timeout first.
bool follow_crash(const Job& job, Launches& launches, Report& report) {
  std::optional<Duration> earliest;
  bool exited_with_error = false;
  for (uint32_t rank = 0; rank < job.ranks.size(); ++rank) {
    if (job.faulted(rank)) earliest = Duration::max();
    exited_with_error = exited_with_error || (job.snapshot_of(rank).exited && job.info(rank).crashed());
    if (job.info(rank).crashed())
      earliest = std::max(earliest.value_or(Duration{}), job.process_of(rank).since);
  }
  if (!earliest) return false;
  const auto outlived_it = [&](const Launch& launch) {
    const Job::Process& process = job.process_of(launch.rank);
    const bool later = process.presence == Presence::Running || process.since + kTogether < *earliest;
    // A launcher may kill the others at once, but it kills with a signal, and not before a rank has failed.
    const bool killed_for_it = exited_with_error && process.snapshot->gone;
    return !job.faulted(launch.rank) &&
           (launch.failed || (later && (launch.waited >= kTogether || killed_for_it)));
  };
  const auto is_crash = [](const Ending& ending) {
    return ending.cause == Cause::GpuFault || ending.is_crash();
  };
  return follow(job, launches, find_roots(job, launches, outlived_it), is_crash, report);
}

// An operation that NCCL gave up on stops waiting. Once a casualty would have shown, it was the network.
bool follow_errors(const Job& job, Launches& launches, Report& report) {
  const auto failed_for_good = [&](const Launch& launch) {
    const Duration ago = launch.operations.front()->age - launch.waited;
    return launch.failed && !launch.on_host &&
           (job.ended || ago > stale_after(job.snapshot_of(launch.rank).timeout));
  };
  const auto explains = [](const Ending& ending) {
    return ending.verdict == Verdict::Transport || ending.cause == Cause::Silent ||
           ending.cause == Cause::Exited;
  };
  return follow(job, launches, find_roots(job, launches, failed_for_good), explains, report);
}

bool involves(const Report& report, const std::vector<Culprit>& ranks) {
  const auto is_one = [&](const auto& party) {
    return std::ranges::binary_search(ranks, party.rank.label, {},
                                      [](const Culprit& culprit) { return culprit.rank.label; });
  };
  return std::ranges::any_of(report.waits, is_one) || std::ranges::any_of(report.culprits, is_one) ||
         std::ranges::any_of(report.culprits, [](const Culprit& culprit) {
           return culprit.rank.presence != Presence::Running;
         });
}

Report judge(std::span<const Snapshot* const> snapshots, const CheckpointPool& pool, uint32_t round) {
  const Job job(snapshots, round);
  Launches launches(job);
  Report report{.ranks_expected = job.ranks_expected, .round = round, .ended = job.ended};
  report.ranks.reserve(job.ranks.size());
  for (const uint32_t rank : job.by_label) report.ranks.push_back(job.info(rank));

  const std::vector<uint32_t> overdue_roots =
      find_roots(job, launches, [](const Launch& launch) { return launch.overdue; });
  const auto any = [](const Ending& /*ending*/) { return true; };
  const Report empty = report;
  const auto is_settled = [](const Launch& launch) { return launch.settled; };
  const bool overdue = follow(job, launches, overdue_roots, any, report);
  // Ranks that began to wait later belong in the report, unless they wait for something else.
  const auto widen = [&](const std::vector<uint32_t>& roots) {
    Report wider = empty;
    if (!follow(job, launches, roots, any, wider) || wider.verdict != report.verdict ||
        wider.culprit_ranks() != report.culprit_ranks() || wider.others.size() != report.others.size())
      return;
    report.waits = std::move(wider.waits);
    report.chain = std::move(wider.chain);
  };
  if (overdue) {
    const std::vector<uint32_t> settled_roots = find_roots(job, launches, is_settled);
    if (settled_roots.size() > overdue_roots.size()) widen(settled_roots);
  }
  // A wait that is overdue, such as an idle server's, must not hide the death of a rank with no part in it.
  if (Report crash = empty; overdue && report.verdict > Verdict::Dead && follow_crash(job, launches, crash) &&
                            crash.verdict == Verdict::Dead && !involves(report, crash.culprits)) {
    crash.others = std::move(report.culprits);
    report = std::move(crash);
  }
  const bool stuck = overdue || follow_crash(job, launches, report) || follow_errors(job, launches, report);
  const auto is_running = [&](const Launch& launch) {
    return job.process_of(launch.rank).presence == Presence::Running;
  };
  if (stuck && !overdue && report.verdict == Verdict::Dead && !job.ended)
    widen(find_roots(job, launches, is_running));
  // These dumps were saved for a report, whose cause may be among the ranks that are not heard.
  if (!stuck && round != 0 && job.ranks.size() < job.ranks_expected) {
    const auto is_unheard = [](const Ending& ending) { return ending.cause == Cause::Unheard; };
    if (Report waiting = empty;
        follow(job, launches, find_roots(job, launches, is_running), is_unheard, waiting)) {
      report.waits = std::move(waiting.waits);
      report.chain = std::move(waiting.chain);
    }
  }
  if (find_mismatch(job, pool, stuck, report)) {
    std::ranges::stable_sort(report.culprits, {}, [](const Culprit& culprit) { return culprit.rank.label; });
  }
  return report;
}

// A process that has worked on since its last heartbeat is not what that heartbeat shows.
void drop_outdated(std::vector<ProcessSnapshots>& processes) {
  std::set<std::pair<uint64_t, Duration>> outdated;
  for (const ProcessSnapshots& process : processes) {
    for (const Snapshot* witness : {process.latest, process.saved}) {
      if (witness == nullptr) continue;
      for (const Sighting& sighting : witness->sightings) {
        if (sighting.working) outdated.emplace(sighting.instance, sighting.pulse);
      }
    }
  }
  const auto is_outdated = [&](const ProcessSnapshots& process) {
    return outdated.contains({process.latest->instance, process.latest->pulse});
  };
  if (!std::ranges::all_of(processes, is_outdated)) std::erase_if(processes, is_outdated);
}

// Ranks that share communicators have near numbers, so in their order the analysis misses the cache less.
std::vector<ProcessSnapshots> in_launcher_order(const std::vector<ProcessSnapshots>& processes) {
  std::vector<std::pair<int32_t, size_t>> order;
  order.reserve(processes.size());
  for (const ProcessSnapshots& process : processes)
    order.emplace_back(process.latest->launcher_rank, order.size());
  std::ranges::sort(order);
  std::vector<ProcessSnapshots> ordered;
  ordered.reserve(processes.size());
  for (const auto& [rank, index] : order) ordered.push_back(processes[index]);
  return ordered;
}

// In most jobs all processes begin with the same communicator, so any one dump gives the id. Where that
// communicator may be another job's too, the oldest process stands for the job.
uint64_t job_id(const Snapshot& oldest) {
  const std::vector<Membership>& members = oldest.memberships;
  if (std::ranges::any_of(members, &Membership::reused_id)) return oldest.instance;
  if (oldest.home == 0) return members.front().id;
  return oldest.logged || std::ranges::count(members, oldest.home, &Membership::id) != 0 ? oldest.home
                                                                                         : oldest.instance;
}

Report judge(std::vector<ProcessSnapshots> processes, const CheckpointPool& pool) {
  drop_outdated(processes);
  std::vector<const Snapshot*> snapshots;
  uint32_t round = 0;
  for (const ProcessSnapshots& process : processes) {
    snapshots.push_back(process.latest);
    if (process.saved != nullptr) round = std::max(round, process.saved->round);
  }
  Report now = judge(snapshots, pool, 0);
  if (round == 0) return now;

  for (size_t i = 0; i < processes.size(); ++i) {
    if (processes[i].saved != nullptr && processes[i].saved->round == round)
      snapshots[i] = processes[i].saved;
  }
  return reconcile(judge(snapshots, pool, round), std::move(now));
}

}  // namespace

std::vector<Report> analyze(std::span<const Snapshot* const> snapshots, const CheckpointPool& pool) {
  std::vector<Report> reports;
  std::unordered_set<uint64_t> ids;
  for (const std::vector<ProcessSnapshots>& processes : group_into_jobs(snapshots)) {
    reports.push_back(judge(in_launcher_order(processes), pool));
    const Snapshot& oldest = *processes.front().latest;
    reports.back().job = ids.insert(job_id(oldest)).second ? job_id(oldest) : oldest.instance;
  }
  return reports;
}

}  // namespace hangtrace
