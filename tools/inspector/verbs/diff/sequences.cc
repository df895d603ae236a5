#include "tools/inspector/verbs/diff/sequences.h"

#include <algorithm>

#include "dump/analysis/alignment.h"
#include "tools/inspector/history/ranks.h"

namespace hangtrace::inspector::history {
namespace {

Dispute dispute_of(const Mismatch& mismatch, const Side& left, const Side& right) {
  return {mismatch.position, mismatch.agreed, mismatch.differed, {left.operation, right.operation}};
}

// The analysis is shown these two channels' digests and no others, so it judges them as it does for a
// verdict.
std::optional<Dispute> ask_the_analysis(const Job& job, Sides<uint32_t> ranks, const Sequence& sequence) {
  std::vector<Snapshot> copies{job.snapshot_of(ranks[0])};
  if (job.ranks[ranks[0]].process != job.ranks[ranks[1]].process) copies.push_back(job.snapshot_of(ranks[1]));
  const Sides<Snapshot*> of{&copies.front(), &copies.back()};
  std::vector<const Snapshot*> snapshots;
  for (Snapshot& copy : copies) {
    for (uint32_t index = 0; index < copy.channels.size(); ++index) {
      const auto keeps = [&](size_t side) { return of[side] == &copy && sequence.channels[side] == index; };
      if (!keeps(0) && !keeps(1)) copy.channels[index].checkpoints.clear();
    }
    snapshots.push_back(&copy);
  }
  Report found;
  if (!find_mismatch(Job(snapshots, 0), CheckpointPool(), true, found)) return std::nullopt;
  const std::vector<Side>& sides = found.mismatch->sides;
  const bool left_first = sides[0].example.snapshot == of[0] && sides[0].channel == sequence.channels[0];
  return dispute_of(*found.mismatch, sides[left_first ? 0 : 1], sides[left_first ? 1 : 0]);
}

// The report's mismatch, if it divides these ranks in this sequence.
std::optional<Dispute> from_the_report(const Job& job, const Report& report, Sides<uint32_t> ranks,
                                       const Sequence& sequence) {
  if (!report.mismatch) return std::nullopt;
  Sides<const Side*> found{};
  for (const Side& side : report.mismatch->sides) {
    const Channel& theirs = side.example.snapshot->channels[side.channel];
    for (const size_t i : {0, 1}) {
      const Snapshot& snapshot = job.snapshot_of(ranks[i]);
      const Channel& own = snapshot.channels[*sequence.channels[i]];
      if (own.flow == theirs.flow && own.peer == theirs.peer &&
          snapshot.memberships[own.membership].id ==
              side.example.snapshot->memberships[theirs.membership].id &&
          std::ranges::binary_search(side.ranks, job.ranks[ranks[i]].label)) {
        found[i] = &side;
      }
    }
  }
  if (found[0] == nullptr || found[1] == nullptr || found[0] == found[1]) return std::nullopt;
  Dispute dispute = dispute_of(*report.mismatch, *found[0], *found[1]);
  // An operation's channel and site mean something only in the snapshot that it is from.
  for (const size_t i : {0, 1}) {
    if (!dispute.operations[i] || found[i]->example.snapshot == &job.snapshot_of(ranks[i])) continue;
    dispute.operations[i]->channel = *sequence.channels[i];
    dispute.operations[i]->site = 0;
  }
  return dispute;
}

void find_dispute(const Job& job, const Report& report, Sides<uint32_t> ranks, Sequence& sequence) {
  if (!sequence.comparable || on_host(sequence.flow) || !sequence.channels[0] || !sequence.channels[1])
    return;
  const std::optional<Dispute> reported = from_the_report(job, report, ranks, sequence);
  sequence.dispute = ask_the_analysis(job, ranks, sequence);
  // A heartbeat's older digests are kept where only the report could see them.
  if (!sequence.dispute) sequence.dispute = reported;
  if (reported) sequence.dispute->reported = true;
}

Sequence describe(const Job& job, const Sides<Job::Member>& members, uint32_t communicator, Flow flow) {
  Sequence sequence{communicator, flow};
  const Sides<Flow> flows{flow, flow == Flow::Send ? Flow::Recv : flow == Flow::Recv ? Flow::Send : flow};
  bool misses_replays = false;
  for (const size_t side : {0, 1}) {
    const Snapshot& snapshot = job.snapshot_of(members[side].rank);
    const auto index = job.channel(members[side], flows[side], has_peer(flow) ? members[1 - side].place : 0);
    // A heartbeat may leave out channels with a peer, and a line in a log any.
    const bool left_out = !index && snapshot.partial && (has_peer(flow) || !snapshot.knows().all_state);
    if (left_out || job.membership(members[side]).uncounted || job.communicators[communicator].mixed)
      sequence.comparable = false;
    if (!index) continue;
    const Channel& channel = snapshot.channels[*index];
    sequence.channels[side] = index;
    sequence.issued[side] = channel.issued;
    sequence.replayed = sequence.replayed || channel.replayed;
    sequence.unordered = sequence.unordered || channel.unordered;
    misses_replays = misses_replays || (channel.blind && !channel.replayed);
  }
  if (sequence.replayed && misses_replays) sequence.comparable = false;
  return sequence;
}

}  // namespace

std::vector<Sequence> sequences_between(const Job& job, const Report& report, Sides<uint32_t> ranks,
                                        std::optional<uint32_t> only) {
  const auto member = [&](size_t side, uint32_t membership) {
    return Job::Member{job.snapshot_of(ranks[side]).memberships[membership].rank, ranks[side], membership};
  };
  std::vector<Sequence> sequences;
  const std::vector<uint32_t> theirs = memberships_of(job, ranks[1]);
  for (const uint32_t own : memberships_of(job, ranks[0])) {
    const uint32_t communicator = job.process_of(ranks[0]).communicator_of[own];
    const auto other = std::ranges::find(theirs, communicator, [&](uint32_t membership) {
      return job.process_of(ranks[1]).communicator_of[membership];
    });
    if (other == theirs.end() || only.value_or(communicator) != communicator) continue;
    for (const Flow flow : {Flow::Creation, Flow::Collective, Flow::Send, Flow::Recv, Flow::Split,
                            Flow::Window, Flow::Teardown}) {
      Sequence sequence = describe(job, {member(0, own), member(1, *other)}, communicator, flow);
      const auto [least, most] = std::ranges::minmax(sequence.issued);
      // Both have joined, and neither has to leave, so these only line the histories up.
      if (most == 0 || ((flow == Flow::Creation || flow == Flow::Teardown) && least != most)) continue;
      find_dispute(job, report, ranks, sequence);
      sequences.push_back(sequence);
    }
  }
  return sequences;
}

}  // namespace hangtrace::inspector::history
