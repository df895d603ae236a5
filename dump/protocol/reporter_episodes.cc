// From a suspicion through a round of dumps to the report, and on to a correction or the recovery.
#include <fmt/format.h>

#include "dump/analysis/deaths.h"
#include "dump/analysis/outrun.h"
#include "dump/format/names.h"
#include "dump/protocol/findings.h"
#include "dump/protocol/reporter.h"

namespace hangtrace {
namespace {

constexpr size_t kRoutineSites = 32;
constexpr size_t kCulpritsInNotice = 1024;
constexpr size_t kGpuCores = 16;

}  // namespace

// A doubtful finding has to last first, and so does one that would replace a report.
bool Reporter::deserves_a_report(const Report& now, Time time) {
  const Episode& episode = notice_.episode;
  const uint64_t blame = blame_of(now);
  if (suspicion_.first != blame) suspicion_ = {blame, time};
  if (now.verdict == Verdict::Dead && now.provisional) return false;
  // The rest of a job that has given up may not last long.
  const bool is_sudden = now.early != Early::No && !episode.open;
  if (is_sudden && blame != round_.blame) return true;
  if (time < rest_until_ && now.verdict != Verdict::Dead) return false;
  if (now.verdict == Verdict::Healthy)
    return now.unchecked != 0 && !episode.open && checked_.insert(now.unchecked).second;
  // The dumps will show whether the others outlived it.
  if (!episode.open && now.verdict == Verdict::Unknown && !now.others.empty() &&
      now.others.front().rank.crashed())
    return true;
  const Duration lasted = time - suspicion_.second;
  const Duration calm = time - std::max(roster_.grew(), sight_.blinded());
  const bool may_hear_more = now.ranks.size() < now.ranks_expected && calm < sight_.patience(periods_);
  if (!is_fact(now) && (!roster_.is_current() || may_hear_more) && lasted < sight_.patience(periods_))
    return false;
  if (!episode.open)
    return !now.provisional ||
           lasted >= (now.cause == Cause::StillMoving ? periods_.stale : periods_.provisional);
  if (blame == episode.blame || now.verdict == Verdict::Unknown) return false;
  if (now.verdict == Verdict::Mismatch) {
    const bool has_hung = !now.others.empty() || (is_hung(now) && is_intact(now));
    return (episode.verdict != Verdict::Mismatch || has_hung) && lasted >= periods_.doubt;
  }
  // The job may be ended before anything else would be said.
  if (episode.verdict == Verdict::Unknown && now.verdict == Verdict::Dead && time >= rest_until_) return true;
  if (roster_.judge(Basis::Saved).supersedes) return now.verdict == Verdict::Dead || lasted >= periods_.doubt;
  return lasted >= periods_.stale && (episode.verdict == Verdict::Unknown || is_intact(now));
}

// Two processes may both take themselves for the reporter, and then only one of them speaks.
void Reporter::claim_recovery(const Report& now, Output& out) {
  out.errands.claim = fmt::format("{:016x}-{}-over{}", now.job, ++notice_.episode.reports, kClaimSuffix);
  task_ = Task::ClaimingRecovery;
}

void Reporter::follow_episode(const Report& now, Time time, Output& out) {
  Episode& episode = notice_.episode;
  // Those who need a rank that has just crashed take a moment to show.
  const auto crashed = static_cast<size_t>(std::ranges::count_if(now.ranks, &RankInfo::crashed));
  if (crashes_.first != crashed) crashes_ = {crashed, time};
  if (episode.verdict != Verdict::Dead && time < crashes_.second + periods_.collect) return;
  // A heartbeat from before the report would show a job that is well.
  if (!episode.open || roster_.count(episode.round).unanswered != 0) return;
  // A mismatch is never over, but a later hang that was reported with it can be.
  if (episode.verdict == Verdict::Mismatch) {
    if (episode.also_stuck && now.waits.empty() && is_intact(now)) {
      claim_recovery(now, out);
      episode.also_stuck = false;
      episode.blame = episode.said = blame_of(now);
    }
    return;
  }
  const bool waits_on =
      !now.waits.empty() && now.waits.front().operation.waited > time - reported_.value_or(time);
  if (now.verdict == Verdict::Unknown || waits_on || roster_.has_outdated()) return;
  if (const Report& all = roster_.judge(Basis::Saved); all.round != 0 || all.supersedes) return;
  // A node that thaws may finish one operation before it is heard, and then tell of a death.
  const auto is_silent = [](const RankInfo& rank) { return rank.presence == Presence::Silent; };
  if (now.verdict == Verdict::Healthy && std::ranges::any_of(now.ranks, is_silent) &&
      (suspicion_.first != blame_of(now) || time < suspicion_.second + periods_.collect))
    return;
  // Ranks that died in the middle of a hang have not recovered from it, and only the dumps of the report
  // tell a new wait for the same rank from the old one. A silent waiter has saved none.
  const bool same_blame = now.verdict != Verdict::Healthy && blame_of(now) == episode.blame;
  if (same_blame && (!is_intact(now) || !is_hung(now) || roster_.count(episode.round).saved == 0)) return;
  // The report of a death follows at once.
  if (now.verdict != Verdict::Dead) claim_recovery(now, out);
  episode.open = false;
  if (episode.site != 0 && std::ranges::count(episode.routine, episode.site) == 0)
    episode.routine.push_back(episode.site);
  if (episode.routine.size() > kRoutineSites) episode.routine.erase(episode.routine.begin());
  drops_saved_ = true;
}

// A number that another reporter has used would pass old dumps off as answers.
void Reporter::begin_collecting(const Report& now, Time time) {
  Episode& episode = notice_.episode;
  episode.round = std::max(episode.round, roster_.last_round_heard()) + 1;
  episode.collecting = true;
  if (!episode.open) roster_.ignore_rounds_before(episode.round);
  abort_due_.reset();
  round_ = {time, blame_of(now), count_lost(now), now.verdict == Verdict::Dead};
  saved_began_ = time;
}

// Whatever a process wrote after it had heard the request is newer than the waits that led to it. Of a
// process that has not answered, the last heartbeat may be of any age, so that is no ground for blame.
bool Reporter::has_collected(const Report& now, Time time) {
  const Roster::Count count = roster_.count(notice_.episode.round);
  const Time asked = std::max(round_.began, sight_.blinded());
  const bool out_of_time =
      round_.read > asked + periods_.collect + sight_.silence(periods_) + 2 * sight_.lag();
  basis_ = Basis::Saved;
  if (now.early != Early::No && now.provisional && !now.ended && time < round_.began + periods_.provisional)
    return false;
  if (count.awaited == 0) return true;
  if (now.verdict == Verdict::Dead) {
    // It may have ended because of a loss on another node that nobody has heard of yet.
    const Snapshot& dead = *now.culprits.front().rank.snapshot;
    return time > round_.began + periods_.collect_for_a_death &&
           (needs_no_other_cause(dead) || roster_.count(notice_.episode.round, dead.clock).unanswered == 0 ||
            out_of_time);
  }
  if (round_.read <= (is_fact(now) ? round_.began : asked) + periods_.collect + 2 * sight_.lag())
    return false;
  if (is_fact(now) || count.unanswered == 0) return true;
  basis_ = Basis::Answers;
  // The nodes that are lost together go silent at different times.
  const Verdict verdict = roster_.judge(basis_, notice_.episode.round).verdict;
  return out_of_time || (verdict > Verdict::Unresponsive && verdict < Verdict::Unknown);
}

void Reporter::begin_announcing(Time time) {
  task_ = Task::LoadingDetail;
  // The dumps may not bear out the fact for which the others' answers were not awaited.
  const uint32_t round = notice_.episode.round;
  if (notice_.episode.collecting && !is_fact(roster_.judge(basis_, round)) &&
      roster_.count(round).unanswered != 0)
    basis_ = Basis::Answers;
  const Report& heartbeats = roster_.judge(Basis::Heartbeats);
  expected_ = heartbeats.verdict != Verdict::Healthy ? blame_of(heartbeats) : 0;
  std::vector<std::string> names =
      roster_.details_to_read(roster_.judge(basis_, notice_.episode.round).of_interest());
  survey_.begin_details(std::move(names), time);
}

// The dumps are in the exchange by now, so whoever reads the report can look at them.
void Reporter::announce(Time time, Output& out) {
  Episode& episode = notice_.episode;
  episode.collecting = false;
  task_ = Task::Watching;
  Report& report = report_.emplace(roster_.judge(basis_, episode.round));
  if (report.verdict == Verdict::Healthy) {
    rest_until_ = time + periods_.heartbeat;
    return;
  }
  // Dumps with this round's number may be from another reporter's, and from before their ranks were ended.
  if (report.verdict == Verdict::Transport && !report.ended && !roster_.is_current()) {
    report.verdict = Verdict::Unknown;
    report.cause = Cause::Unheard;
    report.culprits.clear();
    report.network = {};
  }
  // A slow pass may meet a dump that is much newer than the last heartbeat that it read of that node.
  if (report.verdict == Verdict::Unresponsive) {
    std::unordered_set<uint64_t> running;
    for (const RankInfo& rank : roster_.judge(Basis::Heartbeats).ranks) {
      if (rank.presence == Presence::Running) running.insert(rank.snapshot->instance);
    }
    spare(report, Cause::Outrun,
          [&](const Culprit& culprit) { return running.contains(culprit.rank.snapshot->instance); });
  }
  const uint64_t blame = blame_of(report);
  // The wait that a mismatch was sure to cause needs fresh stacks, but no more words.
  const bool foretold =
      report.mismatch && !report.mismatch->finished && episode.blame == blame_without_waits(report);
  const bool is_news = !episode.open || (blame != episode.said && !foretold);
  episode.site = site_of(report);
  if (is_news) {
    report.earlier.reset();
    if (episode.open && episode.verdict != Verdict::Mismatch)
      report.earlier = {episode.verdict, episode.culprits};
    report.supersedes = report.earlier.has_value();
    routine_ = std::ranges::count(episode.routine, episode.site) != 0;
    // Reporters that have missed each other's notices count differently, but a process dies only once.
    ++episode.reports;
    const uint64_t which =
        report.verdict == Verdict::Dead ? report.culprits.front().rank.snapshot->instance : episode.reports;
    out.errands.claim = fmt::format("{:016x}-{:016x}{}", report.job, combine(blame, which), kClaimSuffix);
    task_ = Task::ClaimingReport;
    reported_ = time;
  } else {
    rest_until_ = time + periods_.stale;
  }
  episode.open = true;
  episode.also_stuck = report.mismatch && report.mismatch->finished && !report.waits.empty();
  episode.verdict = report.verdict;
  episode.culprits = report.culprit_ranks();
  episode.culprits.resize(std::min(episode.culprits.size(), kCulpritsInNotice));
  episode.blamed.clear();
  for (const Culprit& culprit : report.culprits) {
    if (culprit.rank.snapshot != nullptr && episode.blamed.size() < kGpuCores)
      episode.blamed.push_back(culprit.rank.snapshot->instance);
  }
  episode.said = blame;
  // Later surveys see heartbeats alone, which may say less than the dumps did.
  episode.blame = expected_ != 0 && basis_ != Basis::Answers ? expected_ : blame;
}

}  // namespace hangtrace
