#include "dump/analysis/history.h"

#include <algorithm>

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

}  // namespace hangtrace
