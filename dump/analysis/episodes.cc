#include "dump/analysis/episodes.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "dump/analysis/deaths.h"
#include "dump/analysis/pinpoint.h"
#include "dump/format/periods.h"

namespace hangtrace {
namespace {

using Latest = std::unordered_map<uint64_t, const RankInfo*>;  // by instance
using Saved = std::unordered_map<uint64_t, const Snapshot*>;   // by instance

uint64_t communicator_of(const Snapshot& snapshot, const Channel& channel) {
  return snapshot.memberships[channel.membership].id;
}

uint64_t calls(const Snapshot& snapshot) {
  uint64_t count = 0;
  for (const Channel& channel : snapshot.channels)
    count += has_peer(channel.flow) && snapshot.partial ? 0 : channel.issued;
  return count;
}

bool is_same(const RankOperation& at, const Snapshot& snapshot, const Operation& operation) {
  return operation.id == at.operation.id && operation.position == at.operation.position &&
         snapshot.membership_of(operation).id == at.rank.snapshot->membership_of(at.operation).id;
}

// Whether a rank still has not got past what it waited in. An abort or a kill does not get it past, unless
// the rank goes on working for a timeout afterwards or ends well.
bool still_waits(const RankOperation& wait, const RankInfo& now) {
  const Snapshot& then = *wait.rank.snapshot;
  const Snapshot& latest = *now.snapshot;
  const Channel& channel = then.channels[wait.operation.channel];
  if (wait.operation.waited < std::min(then.timeout, kTogether) && wait.operation.host != HostState::Failed &&
      then.memberships[channel.membership].error == 0) {
    return false;
  }
  const auto is_it = [&](const Operation& operation) {
    return is_same(wait, latest, operation) && !is_cancelled_receive(latest, operation);
  };
  const auto is_fresh_abort = [&](const Channel& other) {
    return other.flow == Flow::Teardown && other.issued > 0 && other.quiet < latest.timeout &&
           communicator_of(latest, other) == communicator_of(then, channel) &&
           latest.memberships[other.membership].state == MemberState::Aborted;
  };
  return std::ranges::any_of(latest.pending, is_it) ||
         (latest.exited && latest.exit_status != 0 && std::ranges::any_of(latest.channels, is_fresh_abort));
}

bool waits_last(const Report& then, const Report& now, const Latest& latest) {
  return std::ranges::any_of(then.waits, [&](const RankOperation& wait) {
    const RankInfo& waiter = *latest.at(wait.rank.snapshot->instance);
    const bool unverified =
        waiter.presence == Presence::Silent || !wait.rank.snapshot->is_unfinished(wait.operation);
    return wait.rank.snapshot->round == then.round && !(unverified && now.verdict == Verdict::Healthy) &&
           still_waits(wait, waiter);
  });
}

// A death may come to light after a later one has been reported, or after its node has been called silent. A
// rank that was frozen, and killed in the end, is neither. A heartbeat that seemed old may have been the
// last.
bool corrects_the_loss(const Report& then, const Report& now) {
  if (then.cause == Cause::Outrun && now.verdict == Verdict::Unresponsive) return true;
  if (now.verdict != Verdict::Dead) return false;
  if (then.verdict == Verdict::Dead) return !std::ranges::includes(now.culprit_ranks(), then.culprit_ranks());
  std::unordered_map<uint64_t, Duration> silent;  // the last pulse, by instance
  for (const Culprit& culprit : then.culprits) {
    if (culprit.cause == Cause::Silent)
      silent[culprit.rank.snapshot->instance] = culprit.rank.snapshot->pulse;
  }
  return std::ranges::any_of(now.culprits, [&](const Culprit& culprit) {
    const Snapshot& dead = *culprit.rank.snapshot;
    const auto heard = silent.find(dead.instance);
    return heard != silent.end() && dead.died != Duration{} &&
           (died_of_a_fault(dead) ? dead.pulse : dead.died) - heard->second < stale_after(dead.timeout);
  });
}

// With every old culprit still running, nothing has destroyed the evidence. The verdict has then moved on if
// one of them is now only waiting, or if a rank that had no part in the hang has died.
bool has_moved_on(const Report& then, const Report& now, const Latest& latest) {
  if (now.provisional || now.culprits.empty() || now.verdict == Verdict::Healthy) return false;
  std::unordered_set<GlobalRank> involved;
  std::unordered_set<GlobalRank> waiting;
  for (const RankOperation& wait : then.waits) involved.insert(wait.rank.label);
  for (const RankOperation& wait : now.waits) waiting.insert(wait.rank.label);
  for (const Culprit& culprit : now.culprits) waiting.erase(culprit.rank.label);
  bool cleared = false;
  for (const Culprit& culprit : then.culprits) {
    const Snapshot* snapshot = culprit.rank.snapshot;
    if (snapshot != nullptr && latest.at(snapshot->instance)->presence != Presence::Running) return false;
    involved.insert(culprit.rank.label);
    cleared = cleared || (then.verdict != Verdict::Deadlock && waiting.contains(culprit.rank.label));
  }
  const auto is_involved = [&](const Culprit& culprit) { return involved.contains(culprit.rank.label); };
  // A waiter that was killed later does not clear the rank that it waited for.
  if (now.verdict == Verdict::Dead) return std::ranges::none_of(now.culprits, is_involved);
  return cleared &&
         std::ranges::all_of(now.culprits, [](const Culprit& culprit) { return !culprit.rank.crashed(); });
}

// The job was in trouble, the ranks that said so are not heard, and those that are have done nothing since.
bool trouble_is_unheard(const Report& then, const Latest& latest) {
  return then.verdict == Verdict::Healthy && then.ranks.size() < then.ranks_expected &&
         std::ranges::all_of(
             then.ranks,
             [&](const RankInfo& rank) {
               return calls(*latest.at(rank.snapshot->instance)->snapshot) <= calls(*rank.snapshot);
             });
}

// The dumps of a job that runs on are of different moments, so only its heartbeats may show who disagrees.
// The dumps still hold the calls.
void look_for_calls(Mismatch& mismatch, const Saved& saved) {
  const auto is_bare = [](const Side& side) { return !side.operation && !side.example.snapshot->detail; };
  if (!is_bare(mismatch.sides[0]) && !is_bare(mismatch.sides[1])) return;
  const auto name_of = [](const Snapshot& snapshot, const Channel& channel) {
    const Membership& member = snapshot.memberships[channel.membership];
    return std::tuple(member.id, member.rank, channel.flow, channel.peer);
  };
  for (Side& side : mismatch.sides) {
    const Snapshot& heartbeat = *side.example.snapshot;
    const auto found = saved.find(heartbeat.instance);
    if (!is_bare(side) || found == saved.end()) continue;
    const Snapshot& dump = *found->second;
    const auto same = std::ranges::find(dump.channels, name_of(heartbeat, heartbeat.channels[side.channel]),
                                        [&](const Channel& channel) { return name_of(dump, channel); });
    if (same == dump.channels.end() || same->issued <= mismatch.agreed) continue;
    side.example.snapshot = &dump;
    side.channel = static_cast<uint32_t>(same - dump.channels.begin());
  }
  pinpoint(mismatch);
}

}  // namespace

void use_saved_dumps(Report& report, std::span<const ProcessSnapshots> processes) {
  Saved saved;
  for (const ProcessSnapshots& process : processes) {
    if (process.saved != nullptr) saved[process.saved->instance] = process.saved;
  }
  const auto dump_of = [&](const RankInfo& rank) -> const Snapshot* {
    if (rank.snapshot == nullptr || rank.presence != Presence::Running) return nullptr;
    const auto found = saved.find(rank.snapshot->instance);
    return found != saved.end() && calls(*found->second) >= calls(*rank.snapshot) ? found->second : nullptr;
  };
  const auto use_for_rank = [&](RankInfo& rank) {
    if (const Snapshot* dump = dump_of(rank)) rank.snapshot = dump;
  };
  const auto use_for_wait = [&](RankOperation& wait) {
    const Snapshot* dump = dump_of(wait.rank);
    if (dump == nullptr) return;
    const auto same =
        std::ranges::find_if(dump->pending, [&](const Operation& one) { return is_same(wait, *dump, one); });
    if (same == dump->pending.end()) return;
    wait.rank.snapshot = dump;
    wait.operation.channel = same->channel;
  };
  std::ranges::for_each(report.ranks, use_for_rank);
  std::ranges::for_each(report.culprits, use_for_rank, &Culprit::rank);
  std::ranges::for_each(report.others, use_for_rank, &Culprit::rank);
  std::ranges::for_each(report.waits, use_for_wait);
  std::ranges::for_each(report.chain, use_for_wait, &Link::example);
  if (report.mismatch) look_for_calls(*report.mismatch, saved);
}

Report reconcile(Report then, Report now) {
  Latest latest(now.ranks.size());
  for (const RankInfo& rank : now.ranks) latest[rank.snapshot->instance] = &rank;
  then.ended = now.ended;
  then.terminated = now.terminated;
  // Whatever moved in the last moment, the report is why the job was ended.
  const auto was_ended = [](const Culprit& culprit) {
    return culprit.cause == Cause::NotCalled && culprit.rank.snapshot->terminated;
  };
  const bool ended_by_it = now.cause == Cause::Terminated || std::ranges::any_of(now.culprits, was_ended);
  if (ended_by_it && then.verdict != Verdict::Healthy) return then;
  const bool lasts = then.verdict != Verdict::Healthy && waits_last(then, now, latest);
  if (then.verdict == Verdict::Mismatch || (then.mismatch && now.cause == Cause::NoMajority)) {
    if (lasts || now.verdict != Verdict::Mismatch || (now.waits.empty() && then.waits.empty())) return then;
    // What is stuck has changed since, and the dumps know the disagreement best.
    if (then.mismatch && now.mismatch) then.mismatch->finished = now.mismatch->finished;
    now.mismatch = std::move(then.mismatch);
    now.omission = then.omission;
    if (then.verdict == Verdict::Mismatch && then.culprit_ranks() != now.culprit_ranks())
      now.culprits = std::move(then.culprits);
    return now;
  }
  const bool corrects = corrects_the_loss(then, now);
  if (!corrects && lasts && now.verdict != Verdict::Mismatch && !has_moved_on(then, now, latest)) return then;
  // It is the same death, whoever waits for it now.
  if (!corrects && then.verdict == Verdict::Dead && now.verdict == Verdict::Dead && !lasts) return now;
  if (now.verdict == Verdict::Healthy && trouble_is_unheard(then, latest)) {
    then.verdict = Verdict::Unknown;
    then.cause = Cause::Unheard;
    return then;
  }
  now.supersedes = lasts || corrects;
  if (then.verdict != Verdict::Healthy && then.verdict != Verdict::Unknown)
    now.earlier = {then.verdict, then.culprit_ranks()};
  return now;
}

}  // namespace hangtrace
