#include "dump/store/shorten.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace hangtrace::store {
namespace {

constexpr size_t kOperationsPerJob = size_t{1} << 20;
constexpr size_t kFewestOperations = 64;
constexpr size_t kFewestLinks = 256;
constexpr size_t kAllThreadsUpTo = 1024;  // ranks

size_t job_size(const Snapshot& snapshot) {
  int32_t size = std::max(snapshot.launcher_size, 1);
  for (const Membership& member : snapshot.memberships) size = std::max(size, member.size);
  return static_cast<size_t>(size);
}

void cut_history(const Snapshot& snapshot, size_t kept, Detail& detail) {
  const std::vector<Operation>& pending = snapshot.pending;
  std::unordered_set<uint64_t> pending_ids;
  for (const Operation& operation : pending) pending_ids.insert(operation.id);
  const auto is_pending = [&](const Operation& operation) {
    return operation.id != 0 && pending_ids.contains(operation.id);
  };
  OperationList& history = detail.history;
  const auto oldest =
      static_cast<size_t>(std::ranges::distance(history.begin(), std::ranges::find_if(history, is_pending)));
  const size_t end = std::clamp(oldest + kept / 2, kept, history.size());
  history.rewrite([&, next = size_t{0}](const Operation& operation) mutable {
    const size_t index = next++;
    return (index + kept >= end && index < end) || is_pending(operation);
  });
  if (detail.shapes.size() > kept)
    detail.shapes.erase(detail.shapes.begin(), detail.shapes.end() - static_cast<ptrdiff_t>(kept));

  std::unordered_set<uint32_t> sites;
  for (const Operation& operation : pending) sites.insert(operation.site);
  for (const Operation& operation : detail.history) sites.insert(operation.site);
  for (const Shape& shape : detail.shapes) sites.insert(shape.site);
  for (const Membership& member : snapshot.memberships) sites.insert(member.site);
  std::erase_if(detail.sites, [&](const Site& site) { return !sites.contains(site.id); });
}

}  // namespace

Snapshot shortened(const Snapshot& snapshot) {
  Snapshot shorter = snapshot;
  if (!snapshot.detail) return shorter;
  shorter.detail = std::make_shared<Detail>(*snapshot.detail);
  const size_t ranks = job_size(snapshot);
  const size_t kept = std::max(kOperationsPerJob / ranks, kFewestOperations);
  if (shorter.detail->history.size() > kept) cut_history(snapshot, kept, *shorter.detail);
  std::erase_if(shorter.traffic,
                [&](const Traffic& one) { return one.ends.size() > std::max(4 * kept, kFewestLinks); });
  if (ranks > kAllThreadsUpTo)
    std::erase_if(shorter.detail->threads,
                  [](const Thread& thread) { return !thread.drives && !thread.ran && !thread.child; });
  return shorter;
}

}  // namespace hangtrace::store
