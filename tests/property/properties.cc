#include "tests/property/properties.h"

#include <algorithm>
#include <sstream>
#include <utility>

#include "dump/analysis/analyze.h"
#include "dump/format/periods.h"
#include "tests/property/evidence.h"
#include "tests/property/oracle.h"
#include "tests/property/recorder.h"

namespace hangtrace::model {
namespace {

struct Finding {
  Verdict verdict = Verdict::Healthy;
  std::set<int> culprits;
  bool undecided = false;
};

std::ostream& operator<<(std::ostream& out, const std::set<int>& ranks) {
  out << '{';
  for (const int rank : ranks) out << ' ' << rank;
  return out << " }";
}

void describe(std::ostream& out, const Snapshot& snapshot, const World& world) {
  const auto timeouts = [&](Duration time) { return static_cast<double>(time * 100 / world.timeout) / 100; };
  constexpr std::array kGpuStates{"", " queued", " reached", " finished"};
  out << "rank " << snapshot.launcher_rank << " on " << snapshot.host << " at "
      << timeouts(snapshot.pulse - snapshot.started) << (snapshot.detail ? " full" : "")
      << (snapshot.partial ? " partial" : "") << (snapshot.exited ? " exited" : "")
      << (snapshot.gone ? " gone" : "") << (snapshot.sightings.empty() ? "" : " witness") << '\n';
  for (const Operation& operation : snapshot.pending) {
    const Channel& channel = snapshot.channels[operation.channel];
    const Membership& member = snapshot.memberships[channel.membership];
    out << "  launch " << operation.launch << " stream " << operation.stream << ": "
        << traits(operation.arguments.call).name << " #" << operation.position << " of " << channel.issued
        << " peer " << operation.arguments.peer << " in " << std::hex << (member.id >> 48) << std::dec
        << " as " << member.rank << '/' << member.size
        << (operation.host == HostState::Entered ? " entered" : "")
        << kGpuStates[static_cast<size_t>(operation.gpu)] << " waited " << timeouts(operation.waited) << '\n';
  }
}

class Trial {
 public:
  Trial(const Plan& plan, bool faulty)
      : dice(plan.seed),
        world(make_world(plan.outline, faulty, dice)),
        answer(right_answer(world)),
        outcome{world.fault.kind} {}

  // A moment at which even the oldest snapshot of a stuck rank shows a whole timeout.
  Duration late() { return world.execution.end + world.timeout * 3 / 2 + dice.up_to(world.timeout); }

  [[nodiscard]] bool spares_the_innocent(const Finding& finding) const {
    return std::ranges::includes(answer.may_blame, finding.culprits) &&
           (finding.verdict != Verdict::Transport || answer.verdict == Verdict::Transport);
  }

  // Nobody has to wait for a rank that fails, for a launcher to end the job.
  [[nodiscard]] bool names_a_failure(const Finding& finding) const {
    return world.fault.kind == FaultKind::ExitsWithError && finding.culprits == std::set{world.fault.rank};
  }

  // Whether it is right in a way that the answer leaves open.
  [[nodiscard]] bool allows(const Finding& finding) const {
    return (answer.may_be_unknown && finding.verdict == Verdict::Unknown) ||
           (answer.verdict == Verdict::Healthy && names_a_failure(finding));
  }

  template <typename Predicate>
  void check(std::string_view when, const Evidence& evidence, Predicate holds) {
    std::vector<const Snapshot*> snapshots;
    snapshots.reserve(evidence.size());
    for (const Snapshot& snapshot : evidence) snapshots.push_back(&snapshot);
    const std::vector<Report> reports = analyze(snapshots, {}, in_turn, occasion);
    Finding finding;
    if (!reports.empty()) {
      finding.verdict = reports[0].verdict;
      finding.undecided = reports[0].is_undecided();
      for (const GlobalRank rank : reports[0].culprit_ranks())
        finding.culprits.insert(static_cast<int>(rank));
    }
    outcome.verdicts.push_back(finding.verdict);
    const bool one_job = reports.size() == (evidence.empty() ? 0 : 1);
    if ((one_job && holds(finding)) || !outcome.violation.empty()) return;

    std::ostringstream out;
    out << when << ", " << name(world.fault.kind) << ": expected " << name(answer.verdict) << ", got "
        << name(finding.verdict) << "\nblamed " << finding.culprits << ", must blame " << answer.must_blame
        << ", may blame " << answer.may_blame << "; " << reports.size() << " job(s); fault in step "
        << world.fault.step << " of rank " << world.fault.rank << "; times in timeouts of "
        << world.timeout / std::chrono::seconds(1) << " s\n";
    for (const Snapshot& snapshot : evidence) describe(out, snapshot, world);
    outcome.violation = out.str();
  }

  Dice dice;
  const World world;
  const Answer answer;
  Outcome outcome;
  Occasion occasion;
};

// Long after, so that the reader can tell that the heartbeats have stopped.
constexpr Duration kLongAfter = std::chrono::hours(500'000);

// A line has room for few digests. Where they miss a disagreement, the finding must be what the ranks really
// wait for: what full snapshots show without their digests.
bool is_the_wait(const Finding& finding, const World& world, Duration now) {
  Evidence evidence;
  std::vector<const Snapshot*> snapshots;
  evidence.reserve(world.size());
  for (int rank = 0; rank < world.size(); ++rank) {
    snapshots.push_back(&evidence.emplace_back(record(world, rank, now)));
    for (Channel& channel : evidence.back().channels) channel.checkpoints.clear();
  }
  const Report report = analyze(snapshots).front();
  std::set<int> ends;
  for (const auto& list : {report.culprits, report.others}) {
    for (const Culprit& end : list) ends.insert(static_cast<int>(end.rank.label));
  }
  return !finding.culprits.empty() && std::ranges::includes(ends, finding.culprits);
}

}  // namespace

Outcome no_fault_no_alarm(const Plan& plan) {
  Trial trial(plan, false);
  const World& world = trial.world;
  Dice& dice = trial.dice;
  for (int rank = 0; rank < world.size(); ++rank) {
    if (world.execution.is_stuck(rank)) return {.violation = "the generated program is not valid"};
  }
  const auto is_quiet = [](const Finding& finding) {
    return finding.verdict == Verdict::Healthy && finding.culprits.empty();
  };
  const auto moment = [&] { return dice.up_to(world.execution.end); };
  for (int i = 0; i < 3; ++i) trial.check("running", gather_live(world, moment(), dice), is_quiet);
  trial.check("finished", gather_live(world, trial.late(), dice), is_quiet);
  for (int i = 0; i < 3; ++i) {
    trial.occasion.wall_clock = kLongAfter;
    trial.check("job killed", gather_after_kill(world, moment(), dice), is_quiet);
  }
  trial.occasion = {};
  Evidence evidence = gather_live(world, moment(), dice);
  withhold(evidence, world, dice);
  trial.check("withheld", evidence, is_quiet);
  return trial.outcome;
}

Outcome one_fault_right_answer(const Plan& plan) {
  Trial trial(plan, true);
  const auto is_right = [&](const Finding& finding) {
    if (trial.allows(finding)) return true;
    return finding.verdict == trial.answer.verdict && trial.spares_the_innocent(finding) &&
           std::ranges::includes(finding.culprits, trial.answer.must_blame) &&
           (finding.verdict != Verdict::Deadlock || finding.culprits.size() > 1);
  };
  for (const auto gather : {gather_live, gather_after_kill}) {
    const std::string occasion = gather == gather_live ? "stuck" : "job killed";
    const Duration now = trial.late();
    Evidence evidence = gather(trial.world, now, trial.dice);
    // A heartbeat that has left channels out may not decide. The dumps that the alarm brings must.
    const bool partial = std::ranges::any_of(evidence, &Snapshot::partial);
    trial.check(occasion, evidence, [&](const Finding& finding) {
      return is_right(finding) || (partial && finding.verdict == Verdict::Unknown);
    });
    add_saved_dumps(evidence, trial.world, now - trial.dice.up_to(trial.world.timeout / 4), trial.dice);
    trial.check(occasion + ", with saved dumps", evidence, is_right);
  }
  return trial.outcome;
}

Outcome outside_right_answer(const Plan& given) {
  Plan plan = given;
  plan.outline.outside = true;
  if (Outcome healthy = no_fault_no_alarm(plan); !healthy.violation.empty()) return healthy;
  Trial trial(plan, true);
  const auto is_right = [&](const Finding& finding) {
    if (trial.allows(finding)) return true;
    const auto may_be_named = [&](int rank) {
      return trial.answer.may_blame.contains(rank) ||
             (finding.undecided && !trial.world.execution.is_stuck(rank));
    };
    return finding.verdict == trial.answer.verdict && std::ranges::all_of(finding.culprits, may_be_named) &&
           std::ranges::includes(finding.culprits, trial.answer.must_blame);
  };
  for (const auto gather : {gather_live, gather_after_kill}) {
    const Duration now = trial.late() + trial.world.timeout / 2;
    Evidence evidence = gather(trial.world, now, trial.dice);
    add_saved_dumps(evidence, trial.world, now - trial.dice.up_to(trial.world.timeout / 4), trial.dice);
    trial.check(gather == gather_live ? "stuck" : "job killed", evidence, is_right);
  }
  return trial.outcome;
}

Outcome cut_off_right_or_unknown(const Plan& plan) {
  Trial trial(plan, true);
  const World& world = trial.world;
  trial.occasion.wall_clock = kLongAfter;
  const Duration noticeable = world.execution.end + world.timeout / 4 + world.usual_wait + kTogether;
  for (const Duration now :
       {trial.dice.up_to(world.execution.end), world.execution.end + trial.dice.up_to(world.timeout / 4),
        world.execution.end + trial.dice.up_to(world.timeout), noticeable}) {
    trial.check("cut off", gather_after_kill(world, now, trial.dice), [&](const Finding& finding) {
      if (trial.names_a_failure(finding)) return true;
      if (finding.verdict == Verdict::Healthy)
        return now < noticeable || trial.answer.verdict == Verdict::Healthy;
      return trial.answer.verdict != Verdict::Healthy && trial.spares_the_innocent(finding);
    });
  }
  return trial.outcome;
}

Outcome withheld_right_or_unknown(const Plan& plan) {
  Trial trial(plan, true);
  for (const auto gather : {gather_live, gather_live, gather_after_kill}) {
    Evidence evidence = gather(trial.world, trial.late(), trial.dice);
    withhold(evidence, trial.world, trial.dice);
    const bool stuck = std::ranges::any_of(evidence, [&](const Snapshot& snapshot) {
      return trial.world.execution.is_stuck(snapshot.launcher_rank);
    });
    trial.check("withheld", evidence, [&](const Finding& finding) {
      if (trial.allows(finding)) return true;
      if (finding.verdict == Verdict::Healthy) return !stuck;
      return trial.answer.verdict != Verdict::Healthy && trial.spares_the_innocent(finding);
    });
  }
  return trial.outcome;
}

Outcome logs_right_or_unknown(const Plan& plan) {
  Trial trial(plan, true);
  for (const bool whole : {true, false}) {
    Evidence evidence = gather_from_log(trial.world, whole ? 0 : trial.dice.one_of({0, 20, 100}), trial.dice);
    if (!whole) withhold(evidence, trial.world, trial.dice);
    const bool stuck =
        std::ranges::any_of(evidence, [](const Snapshot& snapshot) { return !snapshot.pending.empty(); });
    const bool complete = whole && std::cmp_equal(evidence.size(), trial.world.size()) &&
                          std::ranges::none_of(evidence, &Snapshot::partial);
    trial.check(whole ? "whole log" : "part of a log", evidence, [&](const Finding& finding) {
      if (finding.verdict == Verdict::Healthy) return !stuck;
      if (trial.answer.verdict == Verdict::Mismatch && finding.verdict != Verdict::Mismatch)
        return finding.verdict == Verdict::Unknown || is_the_wait(finding, trial.world, trial.late());
      const bool may_be_unknown = !complete || trial.answer.verdict == Verdict::Transport;
      if (finding.verdict != trial.answer.verdict && !may_be_unknown) return false;
      return trial.answer.verdict != Verdict::Healthy && trial.spares_the_innocent(finding);
    });
  }
  return trial.outcome;
}

}  // namespace hangtrace::model
