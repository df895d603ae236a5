#include "dump/analysis/history.h"

#include <algorithm>

#include "dump/format/summary.h"

namespace hangtrace {

History history_of(const Snapshot& snapshot, uint32_t channel) {
  History history;
  const auto add = [&](const std::vector<Operation>& operations) {
    for (const Operation& operation : operations) {
      if (operation.channel == channel && operation.position != 0 &&
          operation.arguments.call != Call::Unknown) {
        history[operation.position] = &operation;
      }
    }
  };
  if (snapshot.detail) add(snapshot.detail->history);
  add(snapshot.pending);
  return history;
}

std::vector<Checkpoint> derive_checkpoints(const Snapshot& snapshot, uint32_t channel,
                                           const std::vector<Checkpoint>& recorded) {
  const Channel& own = snapshot.channels[channel];
  if (!snapshot.knows().arguments || !snapshot.detail || own.unordered || own.checkpoints.empty()) return {};
  const History history = history_of(snapshot, channel);
  std::map<uint64_t, Checkpoint> all;
  for (const Checkpoint& checkpoint : recorded) all[checkpoint.position] = checkpoint;
  for (Checkpoint cursor = own.checkpoints.back(); cursor.position > 1;) {
    const auto operation = history.find(cursor.position);
    if (operation == history.end()) break;
    cursor = step_back(cursor, operation->second->arguments);
    all.emplace(cursor.position, cursor);
  }
  std::vector<Checkpoint> derived;
  derived.reserve(all.size());
  for (const auto& [position, checkpoint] : all) derived.push_back(checkpoint);
  return derived;
}

const Digest* digest_at(const std::vector<Checkpoint>& checkpoints, uint64_t position) {
  const auto found = std::ranges::lower_bound(checkpoints, position, {}, &Checkpoint::position);
  return found != checkpoints.end() && found->position == position ? &found->digest : nullptr;
}

const Stack* call_site(const Snapshot& snapshot, uint32_t site) {
  if (!snapshot.detail) return nullptr;
  const auto found = std::ranges::lower_bound(snapshot.detail->sites, site, {}, &Site::id);
  if (found != snapshot.detail->sites.end() && found->id == site) return &found->stack;
  for (const Thread& thread : snapshot.detail->threads) {
    if (kThreadSites + thread.id == site && thread.waits_in != Call::Unknown) return &thread.stack;
  }
  return nullptr;
}

uint64_t site_key(const Snapshot& snapshot, uint32_t site) {
  const Stack* stack = call_site(snapshot, site);
  return stack != nullptr ? key_of(*stack) : 0;
}

const Exception* exception_at(const Snapshot& snapshot, const Operation& operation) {
  const Stack* stack = call_site(snapshot, operation.site);
  return stack != nullptr && !stack->exception.type.empty() ? &stack->exception : nullptr;
}

}  // namespace hangtrace
