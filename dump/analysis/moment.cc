#include "dump/analysis/moment.h"

#include <algorithm>
#include <csignal>

#include "dump/analysis/alignment.h"
#include "dump/analysis/chain.h"
#include "dump/analysis/deaths.h"
#include "dump/analysis/outdated.h"
#include "dump/format/periods.h"

namespace hangtrace {
namespace {

using Roots = std::vector<uint32_t>;

GlobalRank label_of(const Culprit& culprit) { return culprit.rank.label; }

bool any_ending(const Ending& /*ending*/) { return true; }

bool involves(const Report& report, const std::vector<Culprit>& ranks) {
  const auto is_one = [&](const auto& party) {
    return std::ranges::binary_search(ranks, party.rank.label, {}, label_of);
  };
  return std::ranges::any_of(report.waits, is_one) || std::ranges::any_of(report.culprits, is_one) ||
         std::ranges::any_of(report.culprits, [](const Culprit& culprit) {
           return culprit.rank.presence != Presence::Running;
         });
}

void take_waits(Report& report, Report from) {
  report.waits = std::move(from.waits);
  report.chain = std::move(from.chain);
}

// Each `follow` function gives the part of a report that the wait graph decides, or nothing.
class Judge {
 public:
  Judge(std::span<const Snapshot* const> snapshots, uint32_t round) : job_(snapshots, round), round_(round) {}

  Report judge(const CheckpointPool& pool) {
    std::optional<Report> stuck = follow_overdue();
    if (!stuck) stuck = follow_failures();
    const bool is_stuck = stuck.has_value();
    Report report = std::move(stuck).value_or(Report());
    if (!is_stuck) add_waits_for_unheard(report);
    if (find_mismatch(job_, pool, is_stuck, report)) std::ranges::stable_sort(report.culprits, {}, label_of);

    report.ranks.reserve(job_.ranks.size());
    for (const uint32_t rank : job_.by_label) report.ranks.push_back(job_.info(rank));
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
  // A silent rank's last heartbeat may show a wait that has ended since. That wait holds nobody up once the
  // peers that are heard have finished the operation.
  bool is_bygone(const Launch& launch) {
    const auto is_silent = [&](uint32_t rank) { return job_.process_of(rank).presence == Presence::Silent; };
    const auto others_finished = [&](const Operation* operation) {
      bool any_finished = false;
      for (const Attendee& attendee : launches_.meeting(launch, *operation).attendees) {
        if (attendee.member == nullptr || is_silent(attendee.member->rank)) continue;
        if (attendee.arrival != Arrival::Finished) return false;
        any_finished = true;
      }
      return any_finished;
    };
    return is_silent(launch.rank) && std::ranges::all_of(launch.operations, others_finished);
  }

  // The waiting launches that `is_root` picks, by rank. Those with detail come first, to serve as examples.
  template <class IsRoot>
  Roots find_roots(IsRoot is_root) {
    Roots roots;
    Roots plain;
    for (const uint32_t rank : job_.by_label) {
      for (const uint32_t index : launches_.of_rank(rank)) {
        const Launch& launch = launches_[index];
        if (is_root(launch) && launches_.waits(launch) && !is_bygone(launch))
          (job_.snapshot_of(rank).detail ? roots : plain).push_back(index);
      }
    }
    roots.insert(roots.end(), plain.begin(), plain.end());
    return roots;
  }

  Roots running_roots() {
    return find_roots(
        [&](const Launch& launch) { return job_.process_of(launch.rank).presence == Presence::Running; });
  }

  // Reports the gravest of the endings that `counts` allows.
  std::optional<Report> follow(const Roots& roots, bool (*counts)(const Ending&)) {
    if (roots.empty()) return std::nullopt;
    const WaitGraph graph(job_, launches_, roots);
    std::vector<Ending> endings = classify_ends(job_, launches_, graph);
    std::erase_if(endings, [&](const Ending& ending) { return !counts(ending); });
    if (endings.empty()) return std::nullopt;

    const Ending& gravest = endings.front();
    Report report{gravest.verdict, gravest.cause};
    for (const Ending& ending : endings) {
      // A rank that is busy with other work is not blamed beside one that has stopped.
      const bool blamed = ending.verdict == gravest.verdict && ending.verdict != Verdict::Unknown &&
                          ending.provisional == gravest.provisional;
      std::ranges::copy(ending.culprits, std::back_inserter(blamed ? report.culprits : report.others));
    }
    report.orders = gravest.orders;
    report.provisional = gravest.provisional || gravest.verdict == Verdict::Unknown;
    std::ranges::stable_sort(report.culprits, {}, label_of);
    std::ranges::stable_sort(report.others, {}, label_of);
    trace_chain(job_, launches_, graph, roots.size(), gravest, report);
    return report;
  }

  // Ranks that began to wait later belong in the report, unless they wait for something else.
  void widen(Report& report, const Roots& roots) {
    std::optional<Report> wider = follow(roots, any_ending);
    if (wider && wider->verdict == report.verdict && wider->culprit_ranks() == report.culprit_ranks() &&
        wider->others.size() == report.others.size())
      take_waits(report, std::move(*wider));
  }

  std::optional<Report> follow_overdue() {
    const Roots overdue = find_roots([](const Launch& launch) { return launch.overdue; });
    std::optional<Report> report = follow(overdue, any_ending);
    if (!report) return std::nullopt;
    const Roots settled = find_roots([](const Launch& launch) { return launch.settled; });
    if (settled.size() > overdue.size()) widen(*report, settled);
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
    if (report->verdict == Verdict::Dead && !job_.ended) widen(*report, running_roots());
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
      const bool killed_for_it = exited_with_error && process.snapshot->gone;
      return !job_.faulted(launch.rank) &&
             (launch.failed || (later && (launch.waited >= kTogether || killed_for_it)));
    };
    return follow(find_roots(outlived_it),
                  [](const Ending& ending) { return ending.cause == Cause::GpuFault || ending.went_first; });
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
      if (died_of_a_fault(*info.snapshot) || (killed && !failed)) failed = rank;
    }
    if (!failed || was_survived(job_, *failed)) return std::nullopt;
    std::erase_if(crashed, [&](uint32_t rank) {
      return job_.process_of(rank).since - job_.process_of(*failed).since > job_.snapshot_of(rank).timeout;
    });
    Report report{Verdict::Dead, Cause::Gone, first_to_go(job_, std::move(crashed))};
    std::ranges::stable_sort(report.culprits, {}, label_of);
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
    return follow(find_roots(failed_for_good), [](const Ending& ending) {
      return ending.verdict == Verdict::Transport || ending.cause == Cause::Silent ||
             ending.cause == Cause::Exited;
    });
  }

  // Where dumps were saved for a report, its cause may be among the ranks that are not heard.
  void add_waits_for_unheard(Report& report) {
    if (round_ == 0 || job_.ranks.size() >= job_.ranks_expected) return;
    const auto is_unheard = [](const Ending& ending) { return ending.cause == Cause::Unheard; };
    if (std::optional<Report> waiting = follow(running_roots(), is_unheard))
      take_waits(report, std::move(*waiting));
  }

  const Job job_;
  Launches launches_{job_};
  uint32_t round_;
};

}  // namespace

Report judge_moment(std::span<const Snapshot* const> snapshots, const CheckpointPool& pool, uint32_t round) {
  return Judge(snapshots, round).judge(pool);
}

}  // namespace hangtrace
