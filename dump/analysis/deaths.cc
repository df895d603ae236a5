#include "dump/analysis/deaths.h"

#include <csignal>
#include <functional>
#include <set>
#include <unordered_map>

#include "dump/format/periods.h"

namespace hangtrace {
namespace {

// Deaths that a neighbour noticed closer than this have one cause.
constexpr Duration kOneBlow = std::chrono::milliseconds(30);

bool saw_an_error(const Snapshot& snapshot) {
  return std::ranges::any_of(snapshot.memberships, &Membership::error) ||
         std::ranges::count(snapshot.pending, HostState::Failed, &Operation::host) != 0;
}

bool was_waiting(const Snapshot& snapshot) {
  return std::ranges::any_of(snapshot.pending, [&](const Operation& operation) {
    return snapshot.is_unfinished(operation) && operation.waited >= kTogether;
  });
}

bool may_be_a_victim(const Snapshot& snapshot) {
  return saw_an_error(snapshot) || was_told_to_end(snapshot) ||
         (was_waiting(snapshot) && !is_memory_fault(snapshot.signal));
}

// One that was frozen first stopped at its last pulse.
bool is_timed(const Snapshot& snapshot) {
  return snapshot.died != Duration{} && snapshot.died - snapshot.pulse <= kTogether;
}

Duration end_of(const Snapshot& snapshot) { return is_timed(snapshot) ? snapshot.died : snapshot.pulse; }

// No wall clock is compared. Each of these is one line of time that several of the ranks have a place on.
class Timelines {
 public:
  Timelines(const Job& job, const std::vector<uint32_t>& ranks) {
    std::unordered_map<uint64_t, uint64_t> clocks;  // by instance
    for (const uint32_t rank : ranks) {
      const Snapshot& snapshot = job.snapshot_of(rank);
      clocks[snapshot.instance] = snapshot.clock;
      keep_least(first_end_, snapshot.clock, end_of(snapshot) + (is_timed(snapshot) ? kOneBlow : kTogether));
      if (is_timed(snapshot)) keep_least(first_noticed_, snapshot.clock, snapshot.died);
      for (const LastMeeting& met : snapshot.last_meetings)
        keep_least(first_after_, met.communicator, {met.position, lived_after(snapshot, met)});
    }
    // A process that has heard of a death on another node has a time by which that had happened.
    for (const Job::Process& witness : job.processes) {
      for (const Sighting& sighting : witness.snapshot->sightings) {
        const auto dead = clocks.find(sighting.instance);
        if (sighting.gone && dead != clocks.end() && dead->second != witness.snapshot->clock)
          keep_least(first_end_, witness.snapshot->clock,
                     witness.snapshot->pulse - sighting.since + kOneBlow);
      }
    }
  }

  [[nodiscard]] bool went_after_another(const Snapshot& snapshot) const {
    if (end_of(snapshot) > first_end_.at(snapshot.clock)) return true;
    // Whoever notices one death notices all before it.
    const auto noticed = first_noticed_.find(snapshot.clock);
    if (noticed != first_noticed_.end() && snapshot.gone && snapshot.died == Duration{} &&
        snapshot.pulse + kTogether > noticed->second)
      return true;
    return std::ranges::any_of(snapshot.last_meetings, [&](const LastMeeting& met) {
      const auto& [position, lived] = first_after_.at(met.communicator);
      return lived_after(snapshot, met) > (met.position == position ? lived : Duration{}) + kTogether;
    });
  }

 private:
  static Duration lived_after(const Snapshot& snapshot, const LastMeeting& met) {
    return met.ago + (end_of(snapshot) - snapshot.pulse);
  }

  template <class Value>
  static void keep_least(std::unordered_map<uint64_t, Value>& least, uint64_t key,
                         std::type_identity_t<Value> value) {
    Value& kept = least.try_emplace(key, value).first->second;
    kept = std::min(kept, value);
  }

  std::unordered_map<uint64_t, Duration> first_end_;      // by clock, when one of them had surely ended
  std::unordered_map<uint64_t, Duration> first_noticed_;  // by clock
  std::unordered_map<uint64_t, std::pair<uint64_t, Duration>> first_after_;  // by communicator
};

// Whether a snapshot from another node shows its process alive when the dead one had ended.
bool outlived(const Snapshot& theirs, const Snapshot& dead, uint64_t communicator) {
  Duration lived{};  // since it last finished a collective there
  uint64_t finished = 0;
  for (const Operation& operation : dead.pending) {
    if (dead.membership_of(operation).id == communicator) lived = std::max(lived, operation.waited);
  }
  for (const LastMeeting& met : dead.last_meetings) {
    if (met.communicator == communicator)
      std::tie(lived, finished) = std::pair(std::max(lived, met.ago), met.position);
  }
  const auto waits_longer = [&](const Operation& operation) {
    return theirs.membership_of(operation).id == communicator && operation.position > finished &&
           operation.waited >= lived;
  };
  return theirs.round != 0 || std::ranges::any_of(theirs.pending, waits_longer) ||
         std::ranges::count(theirs.sightings, dead.instance, &Sighting::instance) != 0;
}

// The members of a rank's communicators that are not known to have outlived it.
struct Doubters {
  std::set<uint32_t> silent;
  bool unheard = false;  // or last heard too early, in one where it had trouble
};

Doubters find_doubters(const Job& job, uint32_t rank) {
  const Job::Process& process = job.process_of(rank);
  const Snapshot& dead = *process.snapshot;
  Doubters doubters;
  for (uint32_t index = 0; index < dead.memberships.size(); ++index) {
    const auto is_in_it = [&](const Operation& operation) {
      return dead.channels[operation.channel].membership == index;
    };
    const bool troubled = dead.memberships[index].error != 0 || std::ranges::any_of(dead.pending, is_in_it);
    const Job::Communicator& communicator = job.communicators[process.communicator_of[index]];
    doubters.unheard = doubters.unheard || (troubled && std::ssize(communicator.members) < communicator.size);
    for (const Job::Member& member : communicator.members) {
      const Job::Process& other = job.process_of(member.rank);
      if (other.snapshot->clock == dead.clock || outlived(*other.snapshot, dead, dead.memberships[index].id))
        continue;
      if (other.presence == Presence::Silent) doubters.silent.insert(member.rank);
      // After a timeout, one that was lost before it would have gone silent.
      doubters.unheard =
          doubters.unheard ||
          (troubled && (process.since < dead.timeout || saw_an_error(dead) || dead.signal == SIGABRT) &&
           other.presence == Presence::Running && !other.snapshot->gone);
    }
  }
  return doubters;
}

// It may have ended itself, as a framework does on an error or when it loses patience.
bool may_have_given_up(const Snapshot& snapshot) {
  return saw_an_error(snapshot) ||
         (was_waiting(snapshot) && (snapshot.signal == SIGABRT || snapshot.signal == 0));
}

}  // namespace

bool is_memory_fault(uint32_t signal) noexcept {
  return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE;
}

// A handler of the signal tends to exit with the status that a shell would give.
bool was_told_to_end(const Snapshot& snapshot) noexcept {
  const int signal = snapshot.signal != 0 ? static_cast<int>(snapshot.signal) : snapshot.exit_status - 128;
  return signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
}

bool closed_everything(const Snapshot& snapshot) noexcept {
  return std::ranges::all_of(snapshot.memberships,
                             [](const Membership& member) { return member.state == MemberState::Destroyed; });
}

bool is_cancelled_receive(const Snapshot& snapshot, const Operation& operation) noexcept {
  // An _exit with status 0 looks like a death that nobody saw.
  const auto is_closed = [](const Membership& member) { return member.state >= MemberState::Destroyed; };
  return operation.aborted && snapshot.channels[operation.channel].flow == Flow::Recv &&
         snapshot.exit_status == 0 &&
         (snapshot.exited ||
          (snapshot.gone && snapshot.signal == 0 && std::ranges::all_of(snapshot.memberships, is_closed)));
}

std::unordered_set<uint64_t> gone_before_their_nodes(std::span<const Snapshot* const> snapshots) {
  std::unordered_set<uint64_t> first;
  if (std::ranges::none_of(snapshots, &Snapshot::gone)) return first;
  std::unordered_map<uint64_t, Duration> last_alive;  // by clock
  std::unordered_map<uint64_t, Duration> last_told;
  for (const Snapshot* snapshot : snapshots) {
    last_alive[snapshot->clock] = std::max({last_alive[snapshot->clock], snapshot->pulse, snapshot->died});
    if (was_told_to_end(*snapshot))
      last_told[snapshot->clock] = std::max(last_told[snapshot->clock], snapshot->died);
  }
  for (const Snapshot* snapshot : snapshots) {
    if (snapshot->died == Duration{} || was_told_to_end(*snapshot)) continue;
    if (last_alive[snapshot->clock] - snapshot->died > kOneSignal ||
        (snapshot->signal == SIGKILL && last_told[snapshot->clock] > snapshot->died))
      first.insert(snapshot->instance);
  }
  return first;
}

bool was_fatal_exit(const Job& job, uint32_t rank) {
  const Snapshot& own = job.snapshot_of(rank);
  if (!own.exited || was_told_to_end(own)) return false;
  bool killed = false;
  for (const Job::Process& other : job.processes) {
    if (!other.snapshot->gone || closed_everything(*other.snapshot)) continue;
    if (other.snapshot->clock == own.clock && end_of(*other.snapshot) + kTogether < own.pulse) return false;
    killed = true;
  }
  return killed;
}

bool died_of_a_fault(const Snapshot& snapshot) noexcept {
  return snapshot.gone && !was_told_to_end(snapshot) &&
         (is_memory_fault(snapshot.signal) || snapshot.out_of_memory == OutOfMemory::Yes ||
          snapshot.signal == SIGABRT || snapshot.exit_status != 0);
}

bool needs_no_other_cause(const Snapshot& snapshot) noexcept {
  return snapshot.out_of_memory == OutOfMemory::Yes ||
         ((is_memory_fault(snapshot.signal) || snapshot.signal == SIGKILL) && !may_be_a_victim(snapshot));
}

std::unordered_map<uint64_t, Duration> waits_for_the_vanished(std::span<const Snapshot* const> snapshots) {
  std::unordered_map<uint64_t, Duration> waits;
  if (std::ranges::none_of(snapshots, &Snapshot::gone)) return waits;
  std::unordered_map<uint64_t, std::pair<Duration, uint64_t>> longest;  // wait and position, by communicator
  for (const Snapshot* snapshot : snapshots) {
    for (const Operation& operation : snapshot->pending) {
      if (snapshot->channels[operation.channel].flow != Flow::Collective ||
          operation.gpu != GpuState::Reached)
        continue;
      std::pair<Duration, uint64_t>& kept = longest[snapshot->membership_of(operation).id];
      kept = std::max(kept, {operation.waited, operation.position});
    }
  }
  std::unordered_map<uint64_t, Duration> lived;  // by communicator and position
  for (const Snapshot* snapshot : snapshots) {
    for (const LastMeeting& met : snapshot->last_meetings) {
      Duration& longest_life = lived[combine(met.communicator, met.position)];
      longest_life = std::max(longest_life, met.ago);
    }
  }
  for (const Snapshot* snapshot : snapshots) {
    for (const LastMeeting& met : snapshot->last_meetings) {
      // A death with a witness was no kill of the whole node.
      if (snapshot->died != Duration{} && !was_told_to_end(*snapshot))
        waits[snapshot->instance] =
            std::max(waits[snapshot->instance], lived[combine(met.communicator, met.position)] - met.ago);
      const auto [waited, position] = longest[met.communicator];
      if (snapshot->gone && position > met.position)
        waits[snapshot->instance] = std::max(waits[snapshot->instance], waited - met.ago);
    }
  }
  return waits;
}

std::vector<Culprit> first_to_go(const Job& job, std::vector<uint32_t> ranks) {
  const auto leave_out = [&](const auto& is_later) {
    const auto later = [&](uint32_t rank) { return is_later(job.snapshot_of(rank)); };
    if (!std::ranges::all_of(ranks, later)) std::erase_if(ranks, later);
  };
  const Timelines timelines(job, ranks);
  leave_out([&](const Snapshot& snapshot) { return timelines.went_after_another(snapshot); });
  leave_out(saw_an_error);
  leave_out(was_told_to_end);

  const auto all = [&](const auto& holds) {
    return std::ranges::all_of(
        ranks, [&](uint32_t rank) { return holds(job.snapshot_of(rank)) && !job.faulted(rank); });
  };
  const auto [silent, unheard] =
      all(std::not_fn(needs_no_other_cause)) ? find_doubters(job, ranks.front()) : Doubters();
  const bool undecided = silent.empty() && unheard && all(may_have_given_up);
  if (!silent.empty() && all(saw_an_error)) ranks.clear();
  std::vector<Culprit> first;
  for (const uint32_t rank : ranks) {
    const bool gone = job.process_of(rank).presence == Presence::Gone;
    first.push_back({job.info(rank), undecided           ? Cause::Victim
                                     : job.faulted(rank) ? Cause::GpuFault
                                     : gone              ? Cause::Gone
                                                         : Cause::Exited});
  }
  for (const uint32_t rank : silent) first.push_back({job.info(rank), Cause::Silent});
  return first;
}

bool has_regrouped_without(const Job& job, uint32_t rank) {
  const Job::Process& dead = job.process_of(rank);
  const auto is_shared = [&](const Membership& member) {
    return std::ranges::count(dead.snapshot->memberships, member.id, &Membership::id) != 0;
  };
  return std::ranges::any_of(job.processes, [&](const Job::Process& process) {
    const Snapshot& snapshot = *process.snapshot;
    const Membership& newest = snapshot.memberships.back();
    const bool left_it = std::ranges::any_of(snapshot.memberships, [&](const Membership& member) {
      return member.state == MemberState::Aborted && is_shared(member);
    });
    return (left_it || newest.origin == Call::CommShrink) && !is_shared(newest) &&
           (newest.state == MemberState::Ready || newest.state == MemberState::Destroyed);
  });
}

bool was_left_behind(const Job& job, uint32_t rank) {
  const auto works = [&](const Job::Process& process) {
    return std::ranges::any_of(process.snapshot->channels, [&](const Channel& channel) {
      return channel.flow <= Flow::Recv && channel.finished == channel.issued && !channel.blind &&
             channel.quiet + process.since + stale_after(process.snapshot->timeout) <
                 job.process_of(rank).since;
    });
  };
  return has_regrouped_without(job, rank) || std::ranges::any_of(job.processes, works);
}

bool was_survived(const Job& job, uint32_t rank) {
  const auto ended_well = [](const Job::Process& process) {
    return process.snapshot->exited && process.snapshot->exit_status == 0;
  };
  return was_left_behind(job, rank) ||
         (!died_of_a_fault(job.snapshot_of(rank)) && std::ranges::any_of(job.processes, ended_well));
}

}  // namespace hangtrace
