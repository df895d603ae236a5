#include "shim/watchdog/reporter.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "dump/analysis/history.h"
#include "dump/format/names.h"
#include "dump/format/periods.h"
#include "dump/report/text.h"
#include "dump/report/words.h"
#include "shim/base/output.h"

namespace hangtrace {
namespace {

using namespace std::chrono_literals;

constexpr size_t kRoutineSites = 32;

uint64_t blame_without_waits(const Report& report) {
  uint64_t blame = scramble(static_cast<uint8_t>(report.verdict) + 1U);
  for (size_t i = 0; report.mismatch && i < report.others.size(); ++i)
    blame = combine(blame, ~uint64_t{static_cast<uint32_t>(report.others[i].rank.label)});
  for (const GlobalRank rank : report.culprit_ranks()) blame = combine(blame, static_cast<uint32_t>(rank));
  return blame;
}

// Equal for two reports that would send their reader to the same place. A mismatch is found before the
// timeout, so whether the job hangs as well is news.
uint64_t blame_of(const Report& report) {
  const uint64_t blame = blame_without_waits(report);
  return report.mismatch && !report.waits.empty() ? combine(blame, report.mismatch->finished ? 2 : 1) : blame;
}

// Once ranks start to abort, exit or die, the job no longer shows how it got stuck.
bool is_intact(const Report& report) {
  return std::ranges::all_of(report.ranks, [](const RankInfo& rank) {
    return (rank.presence == Presence::Running || rank.presence == Presence::Silent) &&
           std::ranges::none_of(rank.snapshot->pending, &Operation::stopped);
  });
}

size_t count_lost(const Report& report) {
  return static_cast<size_t>(std::ranges::count_if(report.ranks, [](const RankInfo& rank) {
    return rank.crashed() || rank.presence == Presence::Silent || rank.snapshot->terminated;
  }));
}

bool is_being_created(const Report& report) {
  return std::ranges::any_of(report.ranks, [](const RankInfo& rank) {
    return rank.snapshot->anchor()->state == MemberState::Creating;
  });
}

// A silent rank may have stopped waiting since, and without marks so may a call that has returned.
bool is_hung(const Report& report) {
  return report.cause != Cause::StillMoving &&
         std::ranges::any_of(report.waits, [&](const RankOperation& wait) {
           return wait.rank.presence == Presence::Running &&
                  (report.verdict != Verdict::Unknown || wait.rank.snapshot->is_unfinished(wait.operation));
         });
}

// A disagreement or a death is a fact, however old the rest of the evidence.
bool is_fact(const Report& report) { return report.verdict <= Verdict::Dead; }

bool blames_any(const Report& report, const std::vector<ProcessId>& processes) {
  return std::ranges::any_of(report.culprits, [&](const Culprit& culprit) {
    const Snapshot* snapshot = culprit.rank.snapshot;
    return snapshot != nullptr &&
           std::ranges::count(processes, snapshot->instance, &ProcessId::instance) != 0;
  });
}

Duration longest_pending(const Report& report) {
  Duration longest{};
  for (const RankInfo& rank : report.ranks) {
    for (const Operation& operation : rank.snapshot->pending) {
      if (operation.waited < 2 * rank.snapshot->timeout) longest = std::max(longest, operation.waited);
    }
  }
  return longest;
}

}  // namespace

void Reporter::inherit(const Notice& notice, Clock::time_point changed) {
  inherited_ = notice;
  peers_.backdate(notice.author.instance, changed);
}

bool Reporter::take_office(const Report& now, const Snapshot& own) {
  const auto lowest = std::ranges::find_if(now.ranks, [&](const RankInfo& rank) {
    return rank.presence == Presence::Running && !peers_.is_mute(rank.snapshot->instance);
  });
  leads_ = lowest != now.ranks.end() && lowest->snapshot->instance == own.instance;
  // The notice may be left from an earlier run with the same ids.
  if (inherited_ && inherited_->episode.round >= notice_.episode.round &&
      peers_.knows(inherited_->author.instance)) {
    notice_.episode = inherited_->episode;
    notice_.episode.collecting = false;
    if (notice_.episode.open) peers_.collect(notice_.episode.round);
    reported_.reset();
  }
  inherited_.reset();
  notice_.author = {own.instance, own.pid};
  // Half of a job that is still being created may simply not have started.
  notice_.half_blind = 2 * now.ranks.size() + (is_being_created(now) ? 1 : 0) <= now.ranks_expected;
  if (!leads_) return false;
  std::set<uint64_t> anchors;
  for (const RankInfo& rank : now.ranks) {
    if (rank.presence != Presence::Gone) anchors.insert(rank.snapshot->anchor()->id);
  }
  notice_names_.clear();
  for (const uint64_t anchor : anchors) notice_names_.push_back(notice_name(anchor));
  notice_.resigned = false;
  return true;
}

// Without this, the next reporter would wait until the notice is stale.
void Reporter::resign() {
  notice_.resigned = true;
  notice_.episode.collecting = false;
  publish();
}

// A doubtful finding has to last first, and so does one that would replace a report.
bool Reporter::deserves_a_report(const Report& now) {
  const Episode& episode = notice_.episode;
  const uint64_t blame = blame_of(now);
  if (suspicion_.first != blame) suspicion_ = {blame, Clock::now()};
  if (Clock::now() < rest_until_) return false;
  if (now.verdict == Verdict::Healthy)
    return now.unchecked != 0 && !episode.open && checked_.insert(now.unchecked).second;
  const Duration lasted = Clock::now() - suspicion_.second;
  const bool may_hear_more =
      now.ranks.size() < now.ranks_expected && std::max(peers_.calm_for(), lasted) < stale_after(timeout_);
  if (!is_fact(now) && (!peers_.is_current() || may_hear_more)) return false;
  // The ranks of a node go silent together, but their last heartbeats were at different times. And a culprit
  // whose heartbeat is late may be about to turn out unresponsive.
  const bool fading = peers_.is_fading() && (now.verdict == Verdict::Unresponsive ||
                                             (!is_fact(now) && blames_any(now, peers_.silent())));
  if (fading && lasted < stale_after(timeout_)) return false;
  if (!episode.open)
    return !now.provisional ||
           lasted >= (now.cause == Cause::StillMoving ? stale_after(timeout_) : timeout_ / 12);
  const Duration doubt = settled_after(timeout_);
  if (blame == episode.blame || now.verdict == Verdict::Unknown) return false;
  if (now.verdict == Verdict::Mismatch) {
    const bool has_hung = !now.others.empty() || (is_hung(now) && is_intact(now));
    return (episode.verdict != Verdict::Mismatch || has_hung) && lasted >= doubt;
  }
  if (peers_.judge(true).supersedes) return now.verdict == Verdict::Dead || lasted >= doubt;
  return lasted >= stale_after(timeout_) && (episode.verdict == Verdict::Unknown || is_intact(now));
}

void Reporter::say_recovered(const Report& now) {
  if (!exchange_.claim(fmt::format("{:016x}-{}-over{}", now.job, notice_.episode.round, kClaimSuffix)))
    return;
  const std::string when =
      reported_ ? fmt::format(", {} after the report", duration_text(Clock::now() - *reported_)) : "";
  print(fmt::format("hangtrace: recovered: the job is moving again{}\n", when));
}

void Reporter::follow_episode(const Report& now) {
  Episode& episode = notice_.episode;
  if (!episode.open) return;
  // A mismatch is never over, but a later hang that was reported with it can be.
  if (episode.verdict == Verdict::Mismatch) {
    if (episode.also_stuck && now.waits.empty() && is_intact(now)) {
      say_recovered(now);
      episode.also_stuck = false;
      episode.blame = blame_of(now);
    }
    return;
  }
  if (episode.verdict == Verdict::Unknown && now.cause == Cause::NoMajority) return;
  if (const Report& all = peers_.judge(true); all.round != 0 || all.supersedes) return;
  // Ranks that died in the middle of a hang have not recovered from it, and only the dumps of the report
  // tell a new wait for the same rank from the old one. A silent waiter has saved none.
  const bool same_blame = now.verdict != Verdict::Healthy && blame_of(now) == episode.blame;
  if (same_blame && (!is_intact(now) || !is_hung(now) || !peers_.holds_saved(episode.round))) return;
  say_recovered(now);
  episode.open = false;
  if (episode.site != 0 && std::ranges::count(episode.routine, episode.site) == 0)
    episode.routine.push_back(episode.site);
  if (episode.routine.size() > kRoutineSites) episode.routine.erase(episode.routine.begin());
  peers_.drop_saved(false);
}

void Reporter::begin_collecting() {
  ++notice_.episode.round;
  notice_.episode.collecting = true;
  abort_due_.reset();
  collect_until_ = Clock::now() + std::max<Duration>(timeout_ / 8, 2s);
  publish();
}

// The dumps are in the exchange by now, so whoever reads the report can look at them.
void Reporter::announce() {
  Episode& episode = notice_.episode;
  episode.collecting = false;
  const Report& heartbeats = peers_.judge(false);
  const uint64_t expected = heartbeats.verdict != Verdict::Healthy ? blame_of(heartbeats) : 0;
  peers_.load_detail(peers_.judge(true).of_interest());
  const Report& report = peers_.judge(true);
  if (report.verdict == Verdict::Healthy) {
    rest_until_ = Clock::now() + heartbeat_period(timeout_);
  } else {
    const RankOperation* stuck = report.chain.empty() ? nullptr : &report.chain.back().example;
    const uint64_t site = stuck != nullptr && report.verdict == Verdict::Missing
                              ? site_key(*stuck->rank.snapshot, stuck->operation.site)
                              : 0;
    // A training loop has few call sites, so another rank that is late at one of them is news.
    episode.site = site != 0 ? combine(site, blame_of(report)) : 0;
    episode.also_stuck = report.mismatch && report.mismatch->finished && !report.waits.empty();
    // The wait that a mismatch was sure to cause needs fresh stacks, but no more words.
    const bool foretold = episode.open && report.mismatch && !report.mismatch->finished &&
                          episode.blame == blame_without_waits(report);
    const bool routine = std::ranges::count(episode.routine, episode.site) != 0;
    if (!foretold && exchange_.claim(fmt::format("{:016x}-{}{}", report.job, episode.round, kClaimSuffix))) {
      print(routine ? first_line(report) : text_report(report, exchange_.where()));
      actions_.run_hook(report);
    }
    // Later surveys see heartbeats alone, which may say less than the dumps did.
    episode.blame = expected != 0 ? expected : blame_of(report);
    episode.verdict = report.verdict;
    episode.open = true;
    reported_ = Clock::now();
  }
  peers_.drop_saved(episode.open);
}

// The hang has to outlast the report and its hook by a heartbeat, because the hook may have ended it, and
// because a report of who is now to blame may be due. Every rank reads the notice once more before the end.
void Reporter::consider_aborting(bool hung) {
  const Clock::time_point now = Clock::now();
  const bool due = hung && notice_.episode.open && !notice_.episode.collecting && peers_.is_current() &&
                   actions_.may_abort();
  if (!due || !abort_due_ || now - abort_due_->second > stale_after(timeout_)) abort_due_.reset();
  if (!due) return;
  abort_due_ = {abort_due_ ? abort_due_->first : now, now};
  if (now - abort_due_->first < heartbeat_period(timeout_)) return;
  actions_.countdown.start(timeout_ / 8 + 750ms);
  lost_at_abort_ = count_lost(peers_.judge(false));
  const auto [saved, expected] = peers_.count_saved(notice_.episode.round);
  const std::string dumps =
      saved == expected
          ? "the dumps are saved"
          : fmt::format("the dumps of {} of {} processes could not be saved", expected - saved, expected);
  print(fmt::format("hangtrace: abort: {}; ending every rank with exit code {}\n", dumps, kAbortStatus));
}

// A lower rank that has come back takes over, and judges afresh.
void Reporter::reconsider_aborting(bool hung) {
  const Episode& episode = notice_.episode;
  if (!leads_ || !hung || !episode.open || episode.collecting) actions_.countdown.call_off();
  if (actions_.countdown.left()) return;
  lost_at_abort_.reset();
  abort_due_.reset();
  print("hangtrace: abort: called off, because the job has moved on\n");
}

void Reporter::confirm_abort() {
  if (lost_at_abort_) publish();
}

void Reporter::publish() {
  notice_.aborting = actions_.countdown.left().has_value();
  notice_.abort_in = actions_.countdown.left_for_others();
  ++notice_.serial;
  notice_.silent = peers_.silent();
  exchange_.put_note(notice_names_, encode(notice_));
}

Duration Reporter::survey(Snapshot own) {
  Episode& episode = notice_.episode;
  const bool aborting = actions_.countdown.left().has_value();
  // Only the process that gave the order may take it back, and only while no rank has been lost since.
  if (aborting && !lost_at_abort_) return timeout_ / 128;
  const Snapshot identity{.instance = own.instance, .pid = own.pid};
  peers_.refresh(std::move(own), episode.collecting ? episode.round : 0);
  const Report& now = peers_.judge(false);
  // Another reporter's notice has called it off.
  if (!aborting && lost_at_abort_) reconsider_aborting(false);
  if (lost_at_abort_ && count_lost(now) > *lost_at_abort_) {
    publish();
    return timeout_ / 128;
  }
  const bool owns_notice = leads_ && !inherited_;
  if (!take_office(now, identity)) {
    if (aborting) reconsider_aborting(false);
    if (owns_notice || aborting) resign();
    return heartbeat_period(timeout_);
  }

  const bool hung = is_hung(now);
  const bool troubled = now.verdict != Verdict::Healthy || longest_pending(now) > timeout_ / 2;
  // Members are still starting, and only one that has been seen can be seen to die.
  const bool growing =
      now.ranks.size() != std::exchange(heard_, now.ranks.size()) || now.ranks.size() < now.ranks_expected;
  if (!episode.collecting) {
    follow_episode(now);
    if (deserves_a_report(now)) {
      begin_collecting();
      if (aborting) reconsider_aborting(hung);
      save_(episode.round);
      return 0s;
    }
  } else if (!is_fact(now) && !peers_.is_current()) {
    // The exchange has failed meanwhile. Ranks need time to come back, and the job may have recovered.
    collect_until_ = std::max(collect_until_, Clock::now() + heartbeat_period(timeout_));
  } else if (peers_.collect(episode.round) || Clock::now() > collect_until_) {
    announce();
  }
  aborting ? reconsider_aborting(hung) : consider_aborting(hung);
  publish();
  if (episode.collecting || notice_.aborting) return timeout_ / 128;
  if (growing) return std::min<Duration>(timeout_ / 32, 1s);
  return troubled ? timeout_ / 32 : heartbeat_period(timeout_);
}

void Reporter::survey_at_exit(Snapshot own) {
  const Snapshot identity{.instance = own.instance, .pid = own.pid};
  peers_.refresh(std::move(own), 0);
  const Report& now = peers_.judge(false);
  const bool led = leads_;
  // Ranks that exit together must claim the same round, also one that the reporter has begun.
  const uint32_t begun = inherited_ && inherited_->episode.collecting ? inherited_->episode.round : 0;
  take_office(now, identity);
  follow_episode(now);
  if (now.ended && !notice_.episode.open && now.verdict != Verdict::Healthy && !now.provisional) {
    if (!notice_.episode.collecting && (begun == 0 || notice_.episode.round != begun))
      ++notice_.episode.round;
    announce();
  }
  if (led) resign();
}

}  // namespace hangtrace
