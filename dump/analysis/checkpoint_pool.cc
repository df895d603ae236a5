#include "dump/analysis/checkpoint_pool.h"

#include <algorithm>

namespace hangtrace {
namespace {

uint64_t key_of(const Checkpoint& head) {
  return combine(combine(head.digest.ordered, head.digest.plain), head.position);
}

}  // namespace

bool same_checkpoints(const std::vector<Checkpoint>& one, const std::vector<Checkpoint>& other) noexcept {
  return &one == &other || std::ranges::equal(one, other, [](const Checkpoint& a, const Checkpoint& b) {
    return a.position == b.position && a.digest == b.digest;
  });
}

void CheckpointPool::take_from(Snapshot& snapshot) {
  for (Channel& channel : snapshot.channels) {
    std::vector<Checkpoint>& own = channel.checkpoints;
    if (own.size() < 2 || channel.unordered) continue;
    if (same_checkpoints(lists_.try_emplace(key_of(own.back()), own).first->second, own))
      own = std::vector{own.back()};
  }
}

const std::vector<Checkpoint>& CheckpointPool::of(const Channel& channel) const {
  if (channel.checkpoints.size() != 1 || channel.unordered) return channel.checkpoints;
  const auto list = lists_.find(key_of(channel.checkpoints.back()));
  return list != lists_.end() ? list->second : channel.checkpoints;
}

}  // namespace hangtrace
