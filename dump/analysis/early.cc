#include "dump/analysis/early.h"

#include <csignal>

#include "dump/analysis/deaths.h"
#include "dump/analysis/outrun.h"
#include "dump/format/periods.h"

namespace hangtrace {
namespace {

// Between the first and the last signal of a launcher or a person that ends a job.
constexpr Duration kEndingTakes = std::chrono::seconds(2);
// Of a framework. A process that ends itself sooner has more likely failed in another thread.
constexpr Duration kLeastPatience = std::chrono::seconds(5);

bool is_watched(const Snapshot& snapshot) { return snapshot.knows().liveness && snapshot.knows().ages; }

bool ended_badly(const Snapshot& snapshot) {
  return snapshot.gone ? !closed_everything(snapshot) : snapshot.exited && snapshot.exit_status != 0;
}

// What is left of a node that was killed whole is not Gone, since nobody outlived it.
bool was_killed(const Job& job, const Occasion& occasion) {
  const auto went_with_its_node = [](const Job::Process& process) {
    return process.presence == Presence::Running && ended_badly(*process.snapshot);
  };
  const auto has_stopped = [&](const Job::Process& process) {
    return *occasion.wall_clock - process.snapshot->pulse_wall() >
           stale_after(occasion.pace_of(*process.snapshot));
  };
  return job.ended || std::ranges::any_of(job.processes, went_with_its_node) ||
         (occasion.wall_clock && std::ranges::all_of(job.processes, has_stopped));
}

// `of_the_job` holds for a process that has not ended.
Early why_it_counts(const Snapshot& snapshot, const Operation& operation, Early of_the_job) {
  if (operation.waited < worth_giving_up_after(snapshot.timeout) || is_cancelled_receive(snapshot, operation))
    return Early::No;
  const bool lost_patience =
      snapshot.signal == SIGABRT || (ended_badly(snapshot) && snapshot.membership_of(operation).error != 0);
  if (operation.stopped() ||
      (lost_patience && operation.waited >= std::min(kLeastPatience, settled_after(snapshot.timeout))))
    return Early::GivenUp;
  if (operation.waited < settled_after(snapshot.timeout)) return Early::No;
  if (ended_badly(snapshot))
    return snapshot.exit_status != 0 && !was_told_to_end(snapshot) ? Early::GivenUp : Early::Killed;
  if (!snapshot.exited) return of_the_job;
  return snapshot.channels[operation.channel].flow == Flow::Recv ? Early::No : Early::Killed;
}

struct EarlyWaits {
  EarlyWaits(const Job& job, const Occasion& occasion) {
    for (const Job::Process& process : job.processes) {
      if (!is_watched(*process.snapshot) || process.snapshot->terminated) return;
      for (const UsualWait& wait : process.snapshot->usual_waits)
        usual[wait.origin] = std::max(usual[wait.origin], wait.longest);
    }
    const Early of_the_job = was_killed(job, occasion) ? Early::Killed
                             : occasion.answered       ? Early::Asked
                                                       : Early::No;
    std::optional<bool> carried_on;
    for (const Job::Process& process : job.processes) {
      const Snapshot& snapshot = *process.snapshot;
      for (const Operation& operation : snapshot.pending) {
        const Early reason = why_it_counts(snapshot, operation, of_the_job);
        if (reason == Early::No || process.died_by_itself || operation.waited <= usual[operation.origin])
          continue;
        const bool ended = snapshot.gone || snapshot.exited;
        if (ended && !carried_on) carried_on = was_left_behind(job, process.first_rank);
        if (ended && *carried_on) continue;
        operations.insert(&operation);
        waiters.insert(&snapshot);
        why = std::max(why, reason);
        patience = std::min({patience, settled_after(snapshot.timeout),
                             reason == Early::GivenUp ? operation.waited / 2 : patience});
        shortest = std::min(shortest, operation.waited);
        if (!ended && !operation.stopped()) continue;
        const Duration end =
            snapshot.pulse - (operation.stopped() ? operation.age - operation.waited : Duration{});
        Duration& first = first_end.try_emplace(snapshot.clock, end).first->second;
        first = std::min(first, end);
      }
    }
  }

  std::unordered_set<const Operation*> operations;
  std::unordered_set<const Snapshot*> waiters;
  std::unordered_map<uint64_t, Duration> usual;  // by origin
  Early why = Early::No;
  Duration patience = Duration::max();
  Duration shortest = Duration::max();
  std::unordered_map<uint64_t, Duration> first_end;  // of any of them, by clock
};

// Whether a process that is gone had stood still through the waits, and went only when they were cut short.
bool lived_through(const Snapshot& snapshot, const EarlyWaits& waits) {
  if (waits.waiters.contains(&snapshot) || snapshot.still_for() < waits.patience / 2) return false;
  if (was_told_to_end(snapshot) || snapshot.signal == SIGKILL)
    return snapshot.still_for() + kEndingTakes >= waits.shortest;
  const auto first = waits.first_end.find(snapshot.clock);
  return first != waits.first_end.end() && first->second <= snapshot.pulse;
}

// Shows each process as it was when the waits were cut short. One that its neighbours have left behind by
// more than a heartbeat was frozen then.
void turn_back(Job& job, const EarlyWaits& waits, const Occasion& occasion) {
  std::unordered_map<uint64_t, Duration> last_pulse;  // by clock
  for (const Job::Process& process : job.processes) {
    const Snapshot& snapshot = *process.snapshot;
    if (is_final(snapshot, occasion))
      last_pulse[snapshot.clock] = std::max(last_pulse[snapshot.clock], snapshot.pulse);
  }
  for (Job::Process& process : job.processes) {
    const Snapshot& snapshot = *process.snapshot;
    const Duration lag = last_pulse[snapshot.clock] - snapshot.pulse;
    if (process.presence == Presence::Gone && !process.died_by_itself && lived_through(snapshot, waits)) {
      process.presence = Presence::Running;
      process.since = {};
    } else if (process.presence == Presence::Running && !is_final(snapshot, occasion) &&
               snapshot.round == 0 && lag > heartbeat_period(occasion.pace_of(snapshot)) + kTogether) {
      process.presence = Presence::Silent;
      process.since = lag;
    }
  }
}

std::optional<Report> follow_early(const Job& job, const std::unordered_set<const Operation*>& operations,
                                   Duration patience, const Occasion& occasion) {
  Follower follower(job, patience);
  const Follower::Roots roots = follower.find_roots([&](const Launch& launch) {
    return std::ranges::any_of(launch.operations,
                               [&](const Operation* one) { return operations.contains(one); });
  });
  std::optional<Report> report = follower.follow(roots);
  if (!report) return doubt_fresh_arrivals(job, follower.launches(), roots, occasion);
  follower.widen(*report, follower.find_roots([](const Launch& launch) { return launch.settled; }));
  spare_the_outrun(job, *report, occasion);
  if (may_be_the_network(report->cause)) doubt_transport(*report, operations, occasion);
  return report;
}

}  // namespace

std::optional<Report> judge_early(Job& job, const Occasion& occasion, std::optional<Report> failure) {
  EarlyWaits waits(job, occasion);
  if (waits.operations.empty()) return failure;
  const std::vector<Job::Process> as_they_are = job.processes;
  turn_back(job, waits, occasion);
  std::optional<Report> report = follow_early(job, waits.operations, waits.patience, occasion);
  if (report) spare_busy_gpus(job, *report);

  const auto is_a_cause = [&](const Culprit& culprit) {
    const std::optional<uint32_t> rank = job.rank_labelled(culprit.rank.label);
    return culprit.cause == Cause::GpuFault || !rank ||
           (job.process_of(*rank).presence != Presence::Running &&
            !waits.waiters.contains(culprit.rank.snapshot));
  };
  const auto may_be_a_cause = [&](const Culprit& other) {
    return other.cause == Cause::Victim && is_a_cause(other);
  };
  const bool failure_decides =
      failure && (failure->culprits.empty() ? (report && report->verdict == Verdict::Unknown) ||
                                                  std::ranges::any_of(failure->others, may_be_a_cause)
                                            : std::ranges::any_of(failure->culprits, is_a_cause));
  if (!report || failure_decides) {
    job.processes = as_they_are;
    return failure;
  }
  if (report->verdict != Verdict::Dead) report->early = waits.why;
  // Its process may be on its way to a clean exit.
  const auto is_open_receive = [](const RankOperation& wait) {
    const Snapshot& snapshot = *wait.rank.snapshot;
    return snapshot.channels[wait.operation.channel].flow == Flow::Recv && wait.operation.aborted &&
           !snapshot.gone && !snapshot.exited;
  };
  report->provisional = report->provisional || std::ranges::all_of(report->waits, is_open_receive);
  return report;
}

std::optional<Lull> find_lull(const Job& job, const Occasion& occasion) {
  std::optional<Lull> lull;
  const Operation* longest = nullptr;
  for (const Job::Process& process : job.processes) {
    const Snapshot& snapshot = *process.snapshot;
    const Operation* wait = snapshot.longest_wait();
    if (wait == nullptr || !is_watched(snapshot) || process.presence != Presence::Running ||
        wait->waited < worth_giving_up_after(snapshot.timeout) || (lull && wait->waited <= longest->waited))
      continue;
    longest = wait;
    lull = {{job.info(process.rank_of[snapshot.channels[wait->channel].membership]), *wait}};
  }
  if (!lull) return lull;
  if (const std::optional<Report> report = follow_early(job, {longest}, longest->waited / 2, occasion))
    lull->behind = report->culprit_ranks();
  return lull;
}

}  // namespace hangtrace
