#include "dump/analysis/ties.h"

#include <algorithm>
#include <set>

#include "dump/analysis/history.h"

namespace hangtrace {
namespace {

constexpr size_t kParallelRanksAsked = 16;
constexpr size_t kMostSidesInATie = 8;  // each takes a pass over the job

// Nothing if its members differ in that, or if it is not known of any.
std::optional<bool> has_just_raised(const Job& job, const Party& party, uint64_t position) {
  std::set<bool> answers;
  for (const auto& [rank, channel] : party.members) {
    const Snapshot& snapshot = job.snapshot_of(rank);
    if (!snapshot.detail) continue;
    const History history(snapshot, channel);
    const auto is_handling = [&](uint64_t at) {
      return history.contains(at) && exception_at(snapshot, *history.find(at)) != nullptr;
    };
    if (history.contains(position)) answers.insert(is_handling(position) && !is_handling(position - 1));
  }
  return answers.size() == 1 ? std::optional(*answers.begin()) : std::nullopt;
}

bool blame_those_that_raised(const Job& job, Dispute& dispute) {
  if (dispute.mismatch.position != dispute.mismatch.agreed + 1) return false;
  std::vector<bool> raised;
  for (const Party& party : dispute.parties) {
    const std::optional<bool> answer = has_just_raised(job, party, dispute.mismatch.position);
    if (!answer) return false;
    raised.push_back(*answer);
  }
  if (std::ranges::count(raised, false) != 1) return false;
  for (size_t i = 0; i < raised.size(); ++i) dispute.parties[i].blamed = raised[i];
  return true;
}

// A rank's role is the communicators that it is in, in order. Its place counts in those where it mostly sends
// and receives, as a pipeline's stage does. A tensor-parallel group sends too, but only to scatter its
// weights.
struct Role {
  Role(const Job& job, uint32_t rank) {
    const Job::Process& process = job.process_of(rank);
    const Snapshot& snapshot = *process.snapshot;
    for (uint32_t index = 0; index < process.rank_of.size(); ++index) {
      if (process.rank_of[index] != rank) continue;
      const Membership& member = snapshot.memberships[index];
      uint64_t transfers = 0;
      uint64_t collectives = 0;
      for (const Channel& channel : snapshot.channels) {
        if (channel.membership == index && channel.flow <= Flow::Recv)
          (has_peer(channel.flow) ? transfers : collectives) += channel.issued;
      }
      const bool is_stage = transfers > collectives;
      key = combine(combine(key, hash_bytes(member.name.data(), member.name.size())),
                    combine(static_cast<uint32_t>(member.size), is_stage ? member.rank + 1 : 0));
      memberships.push_back(index);
    }
  }

  uint64_t key = 0;
  std::vector<uint32_t> memberships;
};

// The channels that stand to other ranks of its role as the member's does to it.
std::vector<Party::Member> parallels_of(const Job& job, const Party::Member& member) {
  const Role role(job, member.rank);
  const Channel& channel = job.snapshot_of(member.rank).channels[member.channel];
  const auto ordinal =
      static_cast<size_t>(std::ranges::find(role.memberships, channel.membership) - role.memberships.begin());
  const uint32_t communicator = job.process_of(member.rank).communicator_of[channel.membership];
  std::vector<Party::Member> found;
  for (uint32_t rank = 0; rank < job.ranks.size() && found.size() < kParallelRanksAsked; ++rank) {
    const Role other(job, rank);
    if (other.key != role.key || ordinal >= other.memberships.size()) continue;
    const uint32_t membership = other.memberships[ordinal];
    if (job.process_of(rank).communicator_of[membership] == communicator ||
        job.snapshot_of(rank).memberships[membership].uncounted)
      continue;
    if (const auto index = job.channel({0, rank, membership}, channel.flow, channel.peer))
      found.push_back({rank, *index});
  }
  return found;
}

// Until the rest of its group is seen to have got as far, a rank may be one side of the same dispute.
bool is_seconded(const Job& job, const Party::Member& voter, uint64_t position) {
  const Channel& channel = job.snapshot_of(voter.rank).channels[voter.channel];
  const int32_t place = job.snapshot_of(voter.rank).memberships[channel.membership].rank;
  const Job::Communicator& group =
      job.communicators[job.process_of(voter.rank).communicator_of[channel.membership]];
  const auto has_passed = [&](const Job::Member& member, Flow flow, int32_t peer) {
    const std::optional<uint32_t> index = job.channel(member, flow, peer);
    return index && job.snapshot_of(member.rank).channels[*index].issued >= position;
  };
  if (has_peer(channel.flow)) {
    const Job::Member* peer = group.at(channel.peer);
    return peer != nullptr && has_passed(*peer, channel.flow == Flow::Send ? Flow::Recv : Flow::Send, place);
  }
  return std::ssize(group.members) == group.size &&
         std::ranges::all_of(group.members, [&](const Job::Member& member) {
           return has_passed(member, channel.flow, channel.peer);
         });
}

// Only a rank whose history was the same up to the dispute has a say, and all that have one must agree. They
// must also outnumber the ranks that have passed the dispute and whose dumps do not show how.
void ask_parallel_groups(const Job& job, const CheckpointPool& pool, Dispute& dispute) {
  std::set<uint64_t> votes;
  int lead = 0;
  for (const Party& party : dispute.parties) {
    for (const auto& [rank, channel] : parallels_of(job, party.members.front())) {
      const Snapshot& snapshot = job.snapshot_of(rank);
      dispute.mismatch.parallel.push_back(&snapshot);
      if (snapshot.channels[channel].issued < dispute.differed && !job.ended)
        dispute.may_yet_be_broken = true;
      const std::vector<Checkpoint>& recorded = pool.of(snapshot.channels[channel]);
      const std::vector<Checkpoint> derived = derive_checkpoints(snapshot, channel, recorded, dispute.agreed);
      const Digest* before = digest_at(derived.empty() ? recorded : derived, dispute.agreed);
      const Digest* after = digest_at(derived.empty() ? recorded : derived, dispute.differed);
      if (before == nullptr || after == nullptr) {
        if (snapshot.channels[channel].issued >= dispute.differed) --lead;
      } else if (before->ordered == dispute.common.ordered) {
        votes.insert(after->ordered);
        if (is_seconded(job, {rank, channel}, dispute.differed)) ++lead;
      }
    }
  }
  for (size_t i = 0; lead > 0 && i < dispute.parties.size(); ++i) {
    if (votes == std::set{dispute.mismatch.sides[i].digest.ordered}) dispute.parties[i].blamed = false;
  }
}

}  // namespace

void weigh_other_evidence(const Job& job, const CheckpointPool& pool, Dispute& dispute) {
  if (!blame_those_that_raised(job, dispute) && dispute.is_tie && dispute.parties.size() <= kMostSidesInATie)
    ask_parallel_groups(job, pool, dispute);
  std::vector<Party>& parties = dispute.parties;
  if (parties[0].blamed && !parties[1].blamed && parties[0].members.size() == parties[1].members.size()) {
    std::swap(parties[0], parties[1]);
    std::swap(dispute.mismatch.sides[0], dispute.mismatch.sides[1]);
  }
}

}  // namespace hangtrace
