#include "dump/analysis/moment.h"

#include <algorithm>
#include <csignal>
#include <set>
#include <utility>

#include "dump/analysis/alignment.h"
#include "dump/analysis/deaths.h"
#include "dump/analysis/early.h"
#include "dump/analysis/follower.h"
#include "dump/analysis/network.h"
#include "dump/analysis/omissions.h"
#include "dump/analysis/outdated.h"
#include "dump/analysis/outrun.h"
#include "dump/format/periods.h"

namespace hangtrace {
namespace {

using Roots = Follower::Roots;

GlobalRank label_of(const Culprit& culprit) { return culprit.rank.label; }

bool involves(const Report& report, const std::vector<Culprit>& ranks) {
  const auto is_one = [&](const auto& party) {
    return std::ranges::binary_search(ranks, party.rank.label, {}, label_of);
  };
  return std::ranges::any_of(report.waits, is_one) || std::ranges::any_of(report.culprits, is_one) ||
         std::ranges::any_of(report.culprits, [](const Culprit& culprit) {
           return culprit.rank.presence != Presence::Running;
         });
}

void doubt_unseen_waits(Report& report) {
  std::set<GlobalRank> waiting;
  for (const RankOperation& wait : report.waits) waiting.insert(wait.rank.label);
  const bool outnumbered = report.verdict == Verdict::Missing && report.culprits.size() > waiting.size();
  if (!outnumbered && report.verdict != Verdict::Healthy) return;
  report.verdict = Verdict::Unknown;
  report.cause = outnumbered ? Cause::Outnumbered : Cause::NoWaitSeen;
  report.others = std::exchange(report.culprits, {});
}

// Each `follow` function gives the part of a report that the wait graph decides, or nothing.
class Judge {
 public:
  Judge(std::span<const Snapshot* const> snapshots, uint32_t round, const Occasion& occasion)
      : job_(snapshots, round), round_(round), occasion_(occasion) {}

  Report judge(const CheckpointPool& pool) {
    std::optional<Report> stuck = follow_overdue();
    if (stuck && occasion_.own_timeout > job_.processes.front().snapshot->timeout)
      spare_the_outrun(job_, *stuck, occasion_);
    if (stuck && round_ != 0) spare_early_answers(*stuck);
    // A reader cannot wait and see.
    if (stuck && occasion_.wall_clock) spare_busy_gpus(job_, *stuck);
    if (!stuck) stuck = judge_early(job_, occasion_, follow_failures());
    const bool is_stuck = stuck.has_value();
    Report report = std::move(stuck).value_or(Report());
    if (!is_stuck) add_waits_for_unheard(report);
    if (find_mismatch(job_, pool, is_stuck, report)) sort_by_label(report.culprits);
    if (may_be_the_network(report.cause)) examine_network(job_, pool, report);
    if (report.verdict == Verdict::Healthy && occasion_.wall_clock) report.lull = find_lull(job_, occasion_);

    report.ranks.reserve(job_.ranks.size());
    for (const uint32_t rank : job_.by_label) report.ranks.push_back(job_.info(rank));
    explain_shortfall(report);
    if (!report.knows(&Knowledge::all_waits)) doubt_unseen_waits(report);
    report.ranks_expected = job_.ranks_expected;
    report.round = round_;
    report.ended = job_.ended;
    report.terminated = std::ranges::any_of(
        job_.processes, [](const Job::Process& process) { return process.snapshot->terminated; });
    // A rank that was ended just as it had moved on is not late.
    const auto was_cut_short = [](const Culprit& culprit) {
      return culprit.cause == Cause::NotCalled && culprit.rank.snapshot->terminated &&
             (was_just_busy(*culprit.rank.snapshot) || culprit.rank.snapshot->longest_wait() != nullptr);
    };
    if (report.terminated &&
        (report.verdict == Verdict::Healthy ||
         (!report.culprits.empty() && std::ranges::all_of(report.culprits, was_cut_short)))) {
      report.culprits.clear();
      report.verdict = Verdict::Unknown;
      report.cause = Cause::Terminated;
    }
    return report;
  }

 private:
  Roots running_roots() {
    return follower_.find_roots(
        [&](const Launch& launch) { return job_.process_of(launch.rank).presence == Presence::Running; });
  }

  std::optional<Report> follow_overdue() {
    const Roots overdue = follower_.find_roots([](const Launch& launch) { return launch.overdue; });
    std::optional<Report> report = follower_.follow(overdue);
    if (!report) return std::nullopt;
    const Roots settled = follower_.find_roots([](const Launch& launch) { return launch.settled; });
    if (settled.size() > overdue.size()) follower_.widen(*report, settled);
    // A wait that is overdue, such as an idle server's, must not hide the death of a rank with no part in it.
    std::optional<Report> crash = report->verdict > Verdict::Dead ? follow_crash() : std::nullopt;
    if (!crash || crash->verdict != Verdict::Dead || involves(*report, crash->culprits)) return report;
    crash->others = std::move(report->culprits);
    return crash;
  }

  std::optional<Report> follow_failures() {
    std::optional<Report> report = follow_crash();
    if (!report) report = follow_errors();
    if (!report) return name_unneeded_death();
    if (report->verdict == Verdict::Dead && !job_.ended) follower_.widen(*report, running_roots());
    return report;
  }

  // A crash is certain, so those who need the rank do not have to wait out the timeout first.
  std::optional<Report> follow_crash() {
    std::optional<Duration> earliest;
    bool exited_with_error = false;
    for (uint32_t rank = 0; rank < job_.ranks.size(); ++rank) {
      if (job_.faulted(rank)) earliest = Duration::max();
      if (!job_.info(rank).crashed()) continue;
      exited_with_error = exited_with_error || job_.snapshot_of(rank).exited;
      earliest = std::max(earliest.value_or(Duration{}), job_.process_of(rank).since);
    }
    if (!earliest) return std::nullopt;
    const auto outlived_it = [&](const Launch& launch) {
      const Job::Process& process = job_.process_of(launch.rank);
      const bool later = process.presence == Presence::Running || process.since + kTogether < *earliest;
      // A launcher may kill the others at once, but it kills with a signal, and not before a rank has failed.
      const bool killed_for_it =
          process.snapshot->gone && (exited_with_error || follower_.launches().lacks_peer(launch));
      // A wait outside NCCL that began long afterwards is more likely for another rank.
      if (launch.outside && *earliest - launch.waited > process.snapshot->timeout) return false;
      return !job_.faulted(launch.rank) &&
             (launch.failed || (later && (launch.waited >= kTogether || killed_for_it)));
    };
    return follower_.follow(follower_.find_roots(outlived_it), [](const Ending& ending) {
      return ending.cause == Cause::GpuFault || ending.went_first;
    });
  }

  // A launcher may end the job before anybody is seen to wait for the rank. A job that runs on may have
  // killed it on purpose.
  std::optional<Report> name_unneeded_death() {
    std::vector<uint32_t> crashed;
    std::optional<uint32_t> failed;
    for (uint32_t rank = 0; rank < job_.ranks.size(); ++rank) {
      const RankInfo info = job_.info(rank);
      if (!info.crashed()) continue;
      crashed.push_back(rank);
      const bool killed = info.snapshot->signal == SIGKILL &&
                          (job_.ended || info.since < stale_after(info.snapshot->timeout));
      if (died_of_a_fault(*info.snapshot) || (!failed && (killed || was_fatal_exit(job_, rank))))
        failed = rank;
    }
    if (!failed || was_survived(job_, *failed)) return std::nullopt;
    std::erase_if(crashed, [&](uint32_t rank) {
      return job_.process_of(rank).since - job_.process_of(*failed).since > job_.snapshot_of(rank).timeout;
    });
    Report report{Verdict::Dead, Cause::Gone, first_to_go(job_, std::move(crashed))};
    sort_by_label(report.culprits);
    if (std::ranges::count(report.culprits, Cause::Gone, &Culprit::cause) == 0) {
      report.cause = report.culprits.front().cause;
      report.verdict = verdict_of(report.cause);
    }
    if (report.verdict == Verdict::Unknown) std::swap(report.culprits, report.others);
    // Those who need it take a moment to show.
    const RankInfo info = job_.info(*failed);
    report.provisional = !job_.ended && (!died_of_a_fault(*info.snapshot) || info.since < 2 * kTogether);
    return report;
  }

  // An operation that NCCL gave up on stops waiting. Once a casualty would have shown, it was the network.
  std::optional<Report> follow_errors() {
    const auto failed_for_good = [&](const Launch& launch) {
      const Duration ago = launch.operations.front()->age - launch.waited;
      return launch.failed && !launch.on_host &&
             (job_.ended || ago > stale_after(job_.snapshot_of(launch.rank).timeout));
    };
    return follower_.follow(follower_.find_roots(failed_for_good), [](const Ending& ending) {
      return may_be_the_network(ending.cause) || ending.cause == Cause::Silent ||
             ending.cause == Cause::Exited;
    });
  }

  // Where dumps were saved for a report, its cause may be among the ranks that are not heard.
  void add_waits_for_unheard(Report& report) {
    if (round_ == 0 || job_.ranks.size() >= job_.ranks_expected) return;
    const auto is_unheard = [](const Ending& ending) { return ending.cause == Cause::Unheard; };
    if (std::optional<Report> waiting = follower_.follow(running_roots(), is_unheard))
      take_waits(report, std::move(*waiting));
  }

  Job job_;
  Follower follower_{job_};
  uint32_t round_;
  const Occasion& occasion_;
};

}  // namespace

Report judge_moment(std::span<const Snapshot* const> snapshots, const CheckpointPool& pool, uint32_t round,
                    const Occasion& occasion) {
  return Judge(snapshots, round, occasion).judge(pool);
}

}  // namespace hangtrace
