#include "dump/format/summary.h"

#include <algorithm>
#include <bit>

namespace hangtrace {
namespace {

constexpr size_t kPendingKept = 32;
constexpr size_t kPeerChannelsKept = 64;
constexpr uint64_t kNearHead = 4;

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

  std::vector<uint64_t> hashes;  // the lowest are kept
  hashes.reserve(snapshot.channels.size());
  for (const Channel& channel : snapshot.channels) {
    // A sender and its receiver work out the same number, so that they tend to keep the same channels.
    hashes.push_back(has_peer(channel.flow) ? sequence_of(snapshot, channel) | 1 : 0);
  }
  std::vector<uint64_t> sorted = hashes;
  std::erase(sorted, 0);
  if (sorted.size() <= kPeerChannelsKept) return;
  std::ranges::nth_element(sorted, sorted.begin() + kPeerChannelsKept);
  for (const Operation& operation : snapshot.pending) hashes[operation.channel] = 0;

  std::vector<Channel> kept;
  std::vector<uint32_t> index(hashes.size());
  for (size_t i = 0; i < hashes.size(); ++i) {
    index[i] = static_cast<uint32_t>(kept.size());
    if (hashes[i] < sorted[kPeerChannelsKept]) kept.push_back(std::move(snapshot.channels[i]));
  }
  for (Operation& operation : snapshot.pending) operation.channel = index[operation.channel];
  snapshot.channels = std::move(kept);
  snapshot.partial = true;
}

uint64_t sequence_of(const Snapshot& snapshot, const Channel& channel) {
  const Membership& member = snapshot.memberships[channel.membership];
  if (!has_peer(channel.flow)) return member.id;
  const auto [from, to] = channel.flow == Flow::Send ? std::pair(member.rank, channel.peer)
                                                     : std::pair(channel.peer, member.rank);
  return combine(combine(member.id, static_cast<uint32_t>(from)), static_cast<uint32_t>(to));
}

Checkpoint step_back(const Checkpoint& after, const Arguments& arguments) noexcept {
  Digest step;
  step.add(after.position, signature(arguments));
  return {after.position - 1, {after.digest.ordered - step.ordered, after.digest.plain - step.plain}};
}

bool is_finished_by_all(const Operation& operation) noexcept {
  const CallTraits& call = traits(operation.arguments.call);
  return operation.gpu == GpuState::Finished && operation.host == HostState::Returned && !operation.aborted &&
         operation.position != 0 && operation.arguments.call != Call::Unknown &&
         call.flow == Flow::Collective && !call.rooted;
}

void forget_positions(Snapshot& snapshot, const Operation* wait) {
  const uint64_t launch = wait != nullptr ? wait->launch : 0;
  const uint32_t kept = wait != nullptr ? snapshot.channels[wait->channel].membership : ~0U;
  std::vector<Channel> channels;
  std::vector<uint32_t> moved_to(snapshot.channels.size());
  for (uint32_t i = 0; i < snapshot.channels.size(); ++i) {
    moved_to[i] = static_cast<uint32_t>(channels.size());
    if (snapshot.channels[i].membership == kept) channels.push_back(snapshot.channels[i]);
  }
  const auto stays = [&](const Operation& one) { return snapshot.channels[one.channel].membership == kept; };
  std::erase_if(snapshot.pending, [&](const Operation& one) { return !stays(one) || one.launch != launch; });
  for (Operation& operation : snapshot.pending) operation.channel = moved_to[operation.channel];
  if (snapshot.detail) {
    snapshot.detail = std::make_shared<Detail>(*snapshot.detail);
    snapshot.detail->shapes.clear();
    snapshot.detail->history.rewrite([&](Operation& operation) {
      if (!stays(operation)) return false;
      operation.channel = moved_to[operation.channel];
      return true;
    });
  }
  snapshot.channels = std::move(channels);
  for (uint32_t i = 0; i < snapshot.memberships.size(); ++i)
    snapshot.memberships[i].uncounted = snapshot.memberships[i].uncounted || i != kept;
  snapshot.partial = snapshot.lost = true;
  snapshot.source = Source::LogLine;
}

}  // namespace hangtrace
