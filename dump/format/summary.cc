#include "dump/format/summary.h"

#include <algorithm>
#include <bit>

namespace hangtrace {
namespace {

constexpr size_t kPendingKept = 32;
constexpr size_t kPeerChannelsKept = 64;
constexpr uint64_t kNearHead = 4;

// A sender and its receiver work out the same number, so that they tend to keep the same channels.
uint64_t lottery(const Snapshot& snapshot, const Channel& channel) {
  const Membership& member = snapshot.memberships[channel.membership];
  const auto [from, to] = channel.flow == Flow::Send ? std::pair(member.rank, channel.peer)
                                                     : std::pair(channel.peer, member.rank);
  return combine(combine(member.id, static_cast<uint32_t>(from)), static_cast<uint32_t>(to)) | 1;
}

// Keeps the positions near the head and the first unfinished one, and those that checkpoint_level() keeps.
void thin(Channel& channel) {
  if (channel.checkpoints.empty()) return;
  const uint64_t head = channel.checkpoints.back().position;
  std::erase_if(channel.checkpoints, [&](const Checkpoint& checkpoint) {
    const uint64_t position = checkpoint.position;
    const bool near = position + kNearHead >= channel.finished && position <= channel.finished + kNearHead;
    return !near && head - position > kNearHead && (head - position) / 2 >= (position & (0 - position));
  });
}

}  // namespace

void summarize(Snapshot& snapshot) {
  snapshot.detail.reset();
  if (snapshot.pending.size() > kPendingKept) {
    std::ranges::stable_sort(snapshot.pending, std::greater{}, &Operation::waited);
    snapshot.pending.resize(kPendingKept);
    snapshot.partial = true;
  }
  std::ranges::for_each(snapshot.channels, thin);

  std::vector<uint64_t> tickets;  // the lowest are kept
  tickets.reserve(snapshot.channels.size());
  for (const Channel& channel : snapshot.channels) {
    tickets.push_back(has_peer(channel.flow) ? lottery(snapshot, channel) : 0);
  }
  std::vector<uint64_t> drawn = tickets;
  std::erase(drawn, 0);
  if (drawn.size() <= kPeerChannelsKept) return;
  std::ranges::nth_element(drawn, drawn.begin() + kPeerChannelsKept);
  for (const Operation& operation : snapshot.pending) tickets[operation.channel] = 0;

  std::vector<Channel> kept;
  std::vector<uint32_t> index(tickets.size());
  for (size_t i = 0; i < tickets.size(); ++i) {
    index[i] = static_cast<uint32_t>(kept.size());
    if (tickets[i] < drawn[kPeerChannelsKept]) kept.push_back(std::move(snapshot.channels[i]));
  }
  for (Operation& operation : snapshot.pending) operation.channel = index[operation.channel];
  snapshot.channels = std::move(kept);
  snapshot.partial = true;
}

Checkpoint step_back(const Checkpoint& after, const Arguments& arguments) noexcept {
  Digest step;
  step.add(after.position, signature(arguments));
  return {after.position - 1, {after.digest.ordered - step.ordered, after.digest.plain - step.plain}};
}

}  // namespace hangtrace
