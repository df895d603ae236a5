#include "dump/analysis/outrun.h"

#include "dump/format/periods.h"

namespace hangtrace {
namespace {

void set_unknown(Report& report, Cause cause) {
  report.verdict = Verdict::Unknown;
  report.cause = cause;
  report.provisional = true;
}

// How much older it is than the end of the wait.
Duration lag_of(const Snapshot& snapshot, const RankOperation& wait) {
  const Snapshot& waiter = *wait.rank.snapshot;
  const Duration ended_ago =
      wait.operation.stopped() ? wait.operation.age - wait.operation.waited : Duration{};
  return snapshot.clock == waiter.clock ? waiter.pulse - ended_ago - snapshot.pulse
                                        : waiter.pulse_wall() - ended_ago - snapshot.pulse_wall();
}

Duration usual_wait_in(const Job& job, const Operation& operation) {
  Duration usual{};
  for (const Job::Process& process : job.processes) {
    for (const UsualWait& wait : process.snapshot->usual_waits) {
      if (wait.origin == operation.origin) usual = std::max(usual, wait.longest);
    }
  }
  return usual;
}

// A process that has stood still for an eighth of the timeout says so, and says at once when it moves again.
bool spans(const Snapshot& snapshot, const RankOperation& wait, const Occasion& occasion) {
  const Duration heartbeat = heartbeat_period(occasion.pace_of(snapshot));
  if (snapshot.still_for() >= std::max(heartbeat, wait.operation.waited - heartbeat - kTogether)) return true;
  // Two reporters that do not hear each other may give one number to rounds that lie far apart.
  if (snapshot.round != 0 && snapshot.still_for() >= wait.operation.waited / 2) return true;
  if (snapshot.clock == wait.rank.snapshot->clock) return lag_of(snapshot, wait) <= kTogether;
  return wait.operation.waited >= 3 * heartbeat && lag_of(snapshot, wait) <= 2 * heartbeat;
}

bool is_current(const Snapshot& snapshot, const RankOperation& wait, const Occasion& occasion) {
  return is_final(snapshot, occasion) || spans(snapshot, wait, occasion);
}

// It ends at several processes, or one that seems to wait too may have been lost since.
bool has_several_explanations(const Job& job, const Report& report, const Occasion& occasion) {
  const Snapshot* first = report.culprits.front().rank.snapshot;
  const auto is_another = [&](const Culprit& culprit) { return culprit.rank.snapshot != first; };
  const auto may_be_lost = [&](const Job::Process& process) {
    return process.snapshot != first && process.snapshot->longest_wait() != nullptr &&
           !spans(*process.snapshot, report.waits.front(), occasion);
  };
  return !report.others.empty() || std::ranges::any_of(report.culprits, is_another) ||
         std::ranges::any_of(job.processes, may_be_lost);
}

}  // namespace

bool is_final(const Snapshot& snapshot, const Occasion& occasion) {
  return snapshot.gone || snapshot.exited ||
         (occasion.answered && occasion.answered->contains(snapshot.instance));
}

void spare(Report& report, Cause cause, const std::function<bool(const Culprit&)>& is_doubtful) {
  const auto doubtful = std::ranges::stable_partition(report.culprits, std::not_fn(is_doubtful));
  if (doubtful.empty()) return;
  // A cycle needs all its links.
  const auto first = report.verdict == Verdict::Deadlock ? report.culprits.begin() : doubtful.begin();
  report.others.insert(report.others.end(), first, report.culprits.end());
  report.culprits.erase(first, report.culprits.end());
  sort_by_label(report.others);
  if (report.culprits.empty()) set_unknown(report, cause);
}

void spare_the_outrun(const Job& job, Report& report, const Occasion& occasion) {
  if (report.waits.empty() || report.culprits.empty()) return;
  const RankOperation& wait = report.waits.front();
  // Word that a standstill has ended may be lost with the job. The wait speaks against that, unless it may
  // have been for another. No link of a cycle can move.
  const bool needs_proof =
      report.verdict != Verdict::Deadlock && has_several_explanations(job, report, occasion);
  const Duration usual =
      std::max(settled_after(wait.rank.snapshot->timeout), usual_wait_in(job, wait.operation));
  const bool led_to_a_round = wait.operation.stopped() || is_final(*wait.rank.snapshot, occasion);
  const auto shows_it_late = [&](const Snapshot& snapshot) {
    return is_final(snapshot, occasion) || (snapshot.round != 0 && led_to_a_round) ||
           lag_of(snapshot, wait) <= std::max(kTogether, wait.operation.waited - usual);
  };
  spare(report, Cause::Outrun, [&](const Culprit& culprit) {
    const Snapshot* last = culprit.rank.snapshot;
    return last != nullptr && culprit.rank.presence == Presence::Running &&
           (!is_current(*last, wait, occasion) || (needs_proof && !shows_it_late(*last)));
  });
}

void spare_early_answers(Report& report) {
  if (report.chain.empty()) return;
  const auto& [waiter, stuck] = report.chain.back().example;
  if (waiter.snapshot->channels[stuck.channel].flow != Flow::Collective) return;
  spare(report, Cause::Outrun, [&](const Culprit& culprit) {
    const Snapshot* dump = culprit.rank.snapshot;
    const auto has_just_called = [&](const Channel& channel) {
      return channel.flow == Flow::Collective && channel.quiet < std::min(stuck.waited, dump->timeout) / 2 &&
             dump->memberships[channel.membership].id == waiter.snapshot->membership_of(stuck).id;
    };
    return culprit.cause == Cause::NotCalled && std::ranges::any_of(dump->channels, has_just_called);
  });
}

void spare_busy_gpus(const Job& job, Report& report) {
  if (report.verdict != Verdict::DeviceStall || report.chain.empty()) return;
  const Duration usual = usual_wait_in(job, report.chain.back().example.operation);
  spare(report, Cause::StillMoving, [&](const Culprit& culprit) {
    if (culprit.cause != Cause::GpuBehind) return false;
    const Snapshot& snapshot = *culprit.rank.snapshot;
    return report.provisional || snapshot.still_for() <= std::min(usual, snapshot.timeout - Duration(1));
  });
}

std::optional<Report> doubt_fresh_arrivals(const Job& job, Launches& launches, const Follower::Roots& roots,
                                           const Occasion& occasion) {
  std::unordered_set<const Meeting*> seen;
  for (const uint32_t root : roots) {
    for (const Operation* operation : launches[root].operations) {
      const RankOperation wait{job.info(launches[root].rank), *operation};
      const Meeting& meeting = launches.meeting(launches[root], *operation);
      if (!seen.insert(&meeting).second) continue;
      for (const Attendee& attendee : meeting.attendees) {
        if (attendee.member == nullptr || is_current(job.snapshot_of(attendee.member->rank), wait, occasion))
          continue;
        Report report{.others = {{job.info(attendee.member->rank), Cause::Outrun}}, .waits = {wait}};
        set_unknown(report, Cause::Outrun);
        return report;
      }
    }
  }
  return std::nullopt;
}

void doubt_transport(Report& report, const std::unordered_set<const Operation*>& operations,
                     const Occasion& occasion) {
  if (report.chain.empty()) return;
  const auto& [rank, stuck] = report.chain.back().example;
  const int32_t members =
      has_peer(traits(stuck.arguments.call).flow) ? 2 : rank.snapshot->membership_of(stuck).size;
  if (std::ssize(report.chain.back().ranks) < members) {
    set_unknown(report, Cause::StillMoving);
    return;
  }
  const RankOperation& longest = report.waits.front();
  const auto is_unusual = [&](const Operation& operation) { return operations.contains(&operation); };
  for (const RankOperation& wait : report.waits) {
    const Snapshot& snapshot = *wait.rank.snapshot;
    const Duration apart = heartbeat_period(occasion.pace_of(snapshot)) + kTogether;
    const bool is_alike =
        std::ranges::any_of(snapshot.pending, is_unusual) &&
        longest.operation.waited - wait.operation.waited <= apart &&
        std::chrono::abs(longest.rank.snapshot->pulse_wall() - snapshot.pulse_wall()) <= apart;
    if (is_alike || snapshot.round != 0 || is_final(snapshot, occasion)) continue;
    report.others = {{wait.rank, Cause::Outrun}};
    set_unknown(report, Cause::Outrun);
    return;
  }
}

}  // namespace hangtrace
