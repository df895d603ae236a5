#include "dump/analysis/history.h"

#include <algorithm>

#include "dump/format/summary.h"

namespace hangtrace {

History::History(const Snapshot& snapshot, uint32_t channel, uint64_t floor) : snapshot_(&snapshot) {
  uint32_t index = 0;
  const auto consider = [&](const Operation& operation) {
    if (operation.channel == channel && operation.position > floor &&
        operation.arguments.call != Call::Unknown)
      add(operation.position, index);
    ++index;
  };
  if (snapshot.detail) {
    cursor_.emplace(snapshot.detail->history);
    std::ranges::for_each(snapshot.detail->history, consider);
  }
  std::ranges::for_each(snapshot.pending, consider);
}

// Of those with one position, the last counts.
void History::add(uint64_t position, uint32_t index) {
  const auto next = runs_.upper_bound(position);
  const auto before = next != runs_.begin() ? std::prev(next) : runs_.end();
  const bool goes_on = before != runs_.end() && position - before->first <= before->second.size();
  auto& [first, indexes] = *(goes_on ? before : runs_.try_emplace(position).first);
  (position - first == indexes.size() ? indexes.emplace_back() : indexes[position - first]) = index;
}

std::optional<uint32_t> History::index_of(uint64_t position) const {
  const auto next = runs_.upper_bound(position);
  if (next == runs_.begin()) return std::nullopt;
  const auto& [first, indexes] = *std::prev(next);
  return position - first < indexes.size() ? std::optional(indexes[position - first]) : std::nullopt;
}

std::optional<Operation> History::find(uint64_t position) const {
  const std::optional<uint32_t> index = index_of(position);
  if (!index) return std::nullopt;
  const size_t in_detail = cursor_ ? snapshot_->detail->history.size() : 0;
  return *index < in_detail ? cursor_->at(*index) : snapshot_->pending[*index - in_detail];
}

uint64_t History::after(uint64_t position) const {
  if (contains(position + 1)) return position + 1;
  const auto next = runs_.upper_bound(position);
  return next != runs_.end() ? next->first : 0;
}

uint64_t History::last() const {
  return runs_.empty() ? 0 : runs_.rbegin()->first + runs_.rbegin()->second.size() - 1;
}

std::vector<Checkpoint> derive_checkpoints(const Snapshot& snapshot, uint32_t channel,
                                           const std::vector<Checkpoint>& recorded, uint64_t floor) {
  const Channel& own = snapshot.channels[channel];
  if (!snapshot.knows().arguments || !snapshot.detail || own.unordered || own.checkpoints.empty() ||
      own.checkpoints.back().position <= floor)
    return {};
  const History history(snapshot, channel, floor);
  std::vector<Checkpoint> derived(recorded.rbegin(), recorded.rend());
  for (Checkpoint cursor = own.checkpoints.back(); cursor.position > 1;) {
    const std::optional<Operation> operation = history.find(cursor.position);
    if (!operation) break;
    cursor = step_back(cursor, operation->arguments);
    derived.push_back(cursor);
  }
  // Both parts descend, and what is recorded comes first.
  std::ranges::inplace_merge(derived, derived.begin() + std::ssize(recorded), std::greater{},
                             &Checkpoint::position);
  derived.erase(std::ranges::unique(derived, {}, &Checkpoint::position).begin(), derived.end());
  std::ranges::reverse(derived);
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
