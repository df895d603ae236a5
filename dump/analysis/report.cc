#include "dump/analysis/report.h"

#include <algorithm>
#include <functional>
#include <unordered_set>

namespace hangtrace {

const Device* RankInfo::gpu() const noexcept {
  if (snapshot == nullptr) return nullptr;
  const auto found = std::ranges::find(snapshot->devices, device, &Device::ordinal);
  return found != snapshot->devices.end() ? &*found : nullptr;
}

std::vector<GlobalRank> Report::culprit_ranks() const {
  std::vector<GlobalRank> labels;
  for (const Culprit& culprit : culprits) {
    if (labels.empty() || labels.back() != culprit.rank.label) labels.push_back(culprit.rank.label);
  }
  return labels;
}

bool Report::is_undecided() const {
  if (network.finding == Network::Finding::BrokenHops || network.finding == Network::Finding::ProxyExited)
    return true;
  if (guessed) return culprits.size() > (verdict == Verdict::Deadlock ? 2 : 1);
  return verdict == Verdict::Dead && std::ranges::any_of(culprits, [&](const Culprit& culprit) {
           return culprit.rank.snapshot->clock != culprits.front().rank.snapshot->clock;
         });
}

std::vector<const Snapshot*> Report::snapshots() const {
  std::vector<const Snapshot*> all;
  std::unordered_set<const Snapshot*> seen(ranks.size());
  for (const RankInfo& rank : ranks) {
    if (seen.insert(rank.snapshot).second) all.push_back(rank.snapshot);
  }
  return all;
}

bool Report::knows(bool Knowledge::* what) const {
  return std::ranges::any_of(ranks, [&](const RankInfo& rank) { return rank.snapshot->knows().*what; });
}

std::vector<const Snapshot*> Report::of_interest() const {
  constexpr size_t kEach = 16;
  std::vector<const Snapshot*> wanted;
  const auto take = [&](const auto& items, auto snapshot_of) {
    for (size_t i = 0; i < std::min(items.size(), kEach); ++i) wanted.push_back(snapshot_of(items[i]));
  };
  take(culprits, [](const Culprit& culprit) { return culprit.rank.snapshot; });
  take(waits, [](const RankOperation& wait) { return wait.rank.snapshot; });
  take(chain, [](const Link& link) { return link.example.rank.snapshot; });
  take(orders, [](const Order& order) { return order.first.rank.snapshot; });
  take(unchecked_sides, std::identity{});
  if (!chain.empty()) wanted.push_back(chain.back().example.rank.snapshot);
  if (lull) wanted.push_back(lull->wait.rank.snapshot);
  if (mismatch) take(mismatch->sides, [](const Side& side) { return side.example.snapshot; });
  if (mismatch) take(mismatch->parallel, std::identity{});
  std::ranges::sort(wanted);
  wanted.erase(std::ranges::unique(wanted).begin(), wanted.end());
  std::erase(wanted, nullptr);
  return wanted;
}

}  // namespace hangtrace
