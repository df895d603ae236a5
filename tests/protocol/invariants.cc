#include "tests/protocol/invariants.h"

#include <fmt/ranges.h>

#include <csignal>

namespace hangtrace::simulation {
namespace {

using namespace std::chrono_literals;

std::string text_of(const Finding& finding) {
  return fmt::format("{} {} at {:.1f}", name(finding.verdict), finding.culprits,
                     std::chrono::duration<double>(finding.at).count());
}

bool hangs(const Scenario& plan) { return plan.fault >= Fault::LateRank && plan.fault <= Fault::NodeLoss; }

bool is_struck(const Scenario& plan, int rank) {
  if (!hangs(plan)) return false;
  return rank == plan.culprit || rank == plan.bystander ||
         (plan.fault == Fault::NodeLoss && plan.node_of(rank) == plan.node_of(plan.culprit));
}

// A node that loses the exchange shortly before a hang, or during it, cannot be told from one that froze.
bool looks_frozen(const Scenario& plan, int rank) {
  return hangs(plan) && plan.weather == Weather::CutOff && plan.node_of(rank) == plan.cut_node &&
         plan.stormy.until > plan.faulty.from && plan.stormy.from > plan.faulty.from - plan.timeout;
}

// A cache hides the file of a node's new spokesman.
bool is_behind_its_spokesman(const Scenario& plan, int rank) {
  return plan.weather == Weather::Cached && plan.node_of(rank) == plan.node_of(plan.culprit) &&
         plan.culprit % plan.ranks_each == 0;
}

// The news of a death needs a neighbour, and an exchange that takes it before the launcher has ended that
// one.
bool is_witnessed(const Scenario& plan) {
  const bool storm = (plan.weather == Weather::Outage || plan.weather == Weather::CutOff) &&
                     plan.stormy.until > plan.faulty.from && plan.stormy.from < plan.faulty.from + 3s;
  const bool lost = plan.weather == Weather::Outage && plan.loses_data && plan.stormy.from > plan.faulty.from;
  const bool slow = plan.weather == Weather::SlowCalls || plan.weather == Weather::SlowReads;
  return plan.fault == Fault::Death && plan.ranks_each > 1 && !storm && !lost && !slow;
}

// Where the exchange has kept all word of the first loss from the observer, it can only say who else has
// vanished. A cache or an outage may do that for as long as the node lives.
bool is_hidden(const Scenario& plan, const Finding& finding) {
  const bool unheard = std::ranges::count(finding.heard, plan.culprit) == 0;
  return plan.weather == Weather::Split || (plan.weather != Weather::Fair && !is_witnessed(plan)) ||
         (plan.weather == Weather::Cached && (!plan.signals_known || unheard)) ||
         (plan.weather == Weather::Outage && unheard);
}

std::string blames_the_innocent(const Scenario& plan, const Outcome& outcome, const Finding& finding) {
  const auto is_guilty = [&](int rank) { return is_struck(plan, rank); };
  const bool hidden = is_hidden(plan, finding);
  const auto may_be_named = [&](int rank) {
    const bool vanished = outcome.ended[rank] <= finding.at;
    // A rank that had an error from NCCL is known not to be the first.
    if (finding.verdict == Verdict::Dead)
      return is_guilty(rank) || (hidden && vanished && !(rank == plan.victim && plan.victim_sees_an_error));
    // It was seen standing still, and was ended with the culprit before it could say more.
    if (finding.verdict == Verdict::Missing && hidden && vanished &&
        plan.node_of(rank) == plan.node_of(plan.culprit))
      return true;
    return is_guilty(rank) ||
           (finding.verdict == Verdict::Unresponsive &&
            (looks_frozen(plan, rank) || is_behind_its_spokesman(plan, rank) || (hidden && vanished)));
  };
  const bool among_several = finding.undecided || (finding.verdict == Verdict::Unresponsive &&
                                                   plan.fault == Fault::Death && !is_witnessed(plan));
  if (std::ranges::all_of(finding.culprits, may_be_named)) return {};
  if (among_several && std::ranges::any_of(finding.culprits, is_guilty)) return {};
  return "an innocent rank is blamed: " + text_of(finding);
}

std::string check_blame(const Scenario& plan, const Outcome& outcome) {
  for (const Finding& report : outcome.reports) {
    if (!hangs(plan) && report.verdict != Verdict::Healthy) return "a false alarm: " + text_of(report);
    if (report.verdict == Verdict::Transport) return "the network is blamed: " + text_of(report);
    if (std::string wrong = blames_the_innocent(plan, outcome, report); !wrong.empty()) return wrong;
  }
  if (std::string wrong = blames_the_innocent(plan, outcome, outcome.afterwards); !wrong.empty())
    return "afterwards, " + wrong;
  // The dumps of the ranks that waited may be lost with the exchange, once those have ended.
  const bool lost = plan.weather == Weather::Outage && plan.loses_data && outcome.aborted > 0;
  if (hangs(plan) && !lost && plan.faulty.until == kNever && outcome.afterwards.verdict == Verdict::Healthy)
    return "afterwards, a failed job is healthy";
  if (is_witnessed(plan) && outcome.afterwards.verdict != Verdict::Dead &&
      (plan.signals_known || plan.job_ended_after == kNever) && outcome.survivors + outcome.aborted > 0)
    return "afterwards, a death is not named: " + text_of(outcome.afterwards);
  if (is_witnessed(plan) && plan.signals_known && plan.signal == SIGSEGV &&
      outcome.afterwards.verdict != Verdict::Dead)
    return "afterwards, a crash is not named: " + text_of(outcome.afterwards);
  return {};
}

// Nodes that share nothing each speak for themselves, and so may two reporters whose notes are lost or late.
std::string check_repeats(const Scenario& plan, const Outcome& outcome) {
  if (plan.weather >= Weather::Cached) return {};
  for (size_t i = 1; i < outcome.reports.size(); ++i) {
    const Finding& before = outcome.reports[i - 1];
    const Finding& report = outcome.reports[i];
    if (report.verdict == before.verdict && report.culprits == before.culprits)
      return "said twice: " + text_of(report);
    if (report.verdict == Verdict::Healthy && report.at < plan.faulty.until)
      return "a recovery that is none: " + text_of(report);
  }
  return {};
}

std::string check_recovery(const Scenario& plan, const Outcome& outcome) {
  if (plan.weather >= Weather::Cached || plan.faulty.until == kNever || outcome.first_abort ||
      outcome.reports.empty() || outcome.reports.back().verdict == Verdict::Healthy)
    return {};
  return "no recovery follows " + text_of(outcome.reports.back());
}

// By when the culprit has to be named, or never.
Time deadline(const Scenario& plan, const Outcome& outcome) {
  const Duration timeout = plan.timeout;
  if (!hangs(plan) || plan.faulty.until != kNever || plan.weather == Weather::Split ||
      plan.job_ended_after != kNever)
    return kNever;
  if (outcome.survivors + outcome.aborted == 0 || (plan.bystander >= 0 && plan.weather != Weather::Fair))
    return kNever;
  const Time stalled = std::max(outcome.stalled, plan.faulty.from);
  switch (plan.weather) {
    case Weather::Fair:
      if (is_witnessed(plan) && plan.step <= 2s)
        // Without its signal, every node has to answer first. A second death starts a new round.
        return plan.faulty.from + (plan.signals_known ? 10s : 12s) +
               (plan.victim >= 0 ? plan.victim_after + 2s : 0s);
      // The reporter may be the one that is lost, and its successor has to see that first.
      return stalled + timeout * 5 / 4 +
             (plan.bystander >= 0 || plan.fault != Fault::LateRank ? timeout : 0s);
    case Weather::SlowCalls:
      // Until a folder has been seen to be quick, it is taken for one that caches.
      return stalled + timeout * 4 +
             (!plan.store && plan.faulty.from < timeout * 3 / 2 ? Periods{timeout}.longest_lag : 0s);
    default:
      return plan.last_chance;
  }
}

std::string check_promptness(const Scenario& plan, const Outcome& outcome) {
  if (outcome.notice_came_first) return "a reporter's death could have lost its report";
  const Time by = deadline(plan, outcome);
  const auto names_it = [&](const Finding& report) {
    return report.at <= by && std::ranges::any_of(report.culprits, [&](int rank) {
             return is_struck(plan, rank) || looks_frozen(plan, rank) || is_behind_its_spokesman(plan, rank);
           });
  };
  // A node whose last dump is lost with the exchange is merely not heard, and so may one be behind a lag.
  const bool unheard = plan.weather == Weather::Outage || plan.weather == Weather::CutOff ||
                       plan.weather == Weather::Cached ||
                       (plan.weather == Weather::SlowReads && plan.fault != Fault::LateRank);
  const auto says_what_it_can = [&](const Finding& report) {
    const bool cut_short = plan.fault == Fault::Death && is_hidden(plan, report) && outcome.first_abort;
    return ((unheard || cut_short) && report.verdict == Verdict::Unknown) ||
           (is_hidden(plan, report) && std::ranges::count(report.culprits, plan.victim) != 0);
  };
  if (by == kNever || std::ranges::any_of(outcome.reports, names_it) ||
      std::ranges::any_of(outcome.reports, says_what_it_can))
    return {};
  return fmt::format("no report by {:.1f}", std::chrono::duration<double>(by).count());
}

std::string check_abort(const Scenario& plan, const Outcome& outcome) {
  if (outcome.first_abort &&
      (!hangs(plan) || outcome.first_abort->still_for < std::min<Duration>(plan.timeout / 8, 5s)))
    return fmt::format("a moving job is ended at {:.1f}",
                       std::chrono::duration<double>(outcome.first_abort->at).count());
  if (plan.weather != Weather::Fair) return {};
  if (outcome.first_abort && outcome.survivors != 0 && plan.fault != Fault::Freeze)
    return "a job is ended in part";
  if (plan.aborts && !outcome.first_abort && deadline(plan, outcome) != kNever)
    return "a hung job is not ended";
  return {};
}

}  // namespace

std::string first_violation(const Scenario& scenario, const Outcome& outcome) {
  for (const auto check : {check_blame, check_abort, check_repeats, check_recovery, check_promptness}) {
    if (std::string violation = check(scenario, outcome); !violation.empty()) return violation;
  }
  return {};
}

}  // namespace hangtrace::simulation
