// AlltoAll, Gather and Scatter are sends and receives inside NCCL, so a peer may answer one with explicit
// calls.
#include "dump/analysis/job.h"

namespace hangtrace {

void Job::find_mixing() {
  std::vector<bool> expands(communicators.size());
  for (const Process& process : processes) {
    for (const Channel& channel : process.snapshot->channels) {
      if (channel.expanded != 0) expands[process.communicator_of[channel.membership]] = true;
    }
  }
  const auto count = [&](const Member& member, Flow flow, int32_t peer, uint64_t Channel::* what) {
    const std::optional<uint32_t> index = channel(member, flow, peer);
    return index ? snapshot_of(member.rank).channels[*index].*what : 0;
  };
  for (size_t index = 0; index < communicators.size(); ++index) {
    if (!expands[index]) continue;
    Communicator& communicator = communicators[index];
    for (const Member& member : communicator.members) {
      const uint64_t expanded = count(member, Flow::Collective, 0, &Channel::expanded);
      for (const Channel& own : snapshot_of(member.rank).channels) {
        if (own.membership != member.membership || !has_peer(own.flow)) continue;
        communicator.may_be_mixed = true;
        // It has fewer such collectives than its peer, and calls that none of the peer's explicit ones
        // answers.
        const Member* peer = communicator.at(own.peer);
        const Flow answer = own.flow == Flow::Send ? Flow::Recv : Flow::Send;
        if (peer != nullptr && count(*peer, Flow::Collective, 0, &Channel::expanded) > expanded &&
            own.issued > count(*peer, answer, member.place, &Channel::issued))
          communicator.mixed = true;
      }
    }
  }
}

std::unordered_set<uint64_t> Job::mixed_ids() const {
  std::unordered_set<uint64_t> ids;
  for (const Communicator& communicator : communicators) {
    if (!communicator.mixed) continue;
    for (const Member& member : communicator.members) ids.insert(membership(member).id);
  }
  return ids;
}

}  // namespace hangtrace
