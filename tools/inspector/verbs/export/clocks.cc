#include "tools/inspector/verbs/export/clocks.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

namespace hangtrace::inspector {
namespace {

// Of each rank. They are the newest, because clocks drift apart.
constexpr size_t kCallsCompared = 64;

// When a collective was called, by communicator and position.
using Calls = std::map<std::pair<uint64_t, uint64_t>, Duration>;

struct Node {
  std::vector<size_t> ranks;
  Calls calls;
  Duration end{};  // when the job's last snapshots were taken, on its own clock
  std::optional<Duration> shift;
};

void add_calls(const Snapshot& snapshot, Calls& calls) {
  if (!snapshot.detail) return;
  size_t taken = 0;
  for (const Operation& operation : std::views::reverse(snapshot.detail->history)) {
    const Channel& channel = snapshot.channels[operation.channel];
    if (channel.flow != Flow::Collective || operation.id == 0 || operation.position == 0 ||
        operation.gpu != GpuState::Finished) {
      continue;
    }
    calls.try_emplace({snapshot.memberships[channel.membership].id, operation.position},
                      bounded(snapshot.pulse) - bounded(operation.age));
    if (++taken == kCallsCompared) break;
  }
}

std::vector<Node> nodes_of(std::span<const RankInfo> ranks) {
  std::vector<Node> nodes;
  std::map<uint64_t, size_t> by_clock;
  for (size_t i = 0; i < ranks.size(); ++i) {
    const Snapshot& snapshot = *ranks[i].snapshot;
    const auto [entry, added] =
        by_clock.try_emplace(snapshot.clock != 0 ? snapshot.clock : snapshot.instance, nodes.size());
    Node& node = added ? nodes.emplace_back() : nodes[entry->second];
    node.ranks.push_back(i);
    node.end = std::max(node.end, bounded(snapshot.pulse) + bounded(ranks[i].since));
    add_calls(snapshot, node.calls);
  }
  return nodes;
}

std::optional<Duration> median_gap(const Calls& placed, const Calls& own) {
  std::vector<Duration> gaps;
  for (const auto& [call, time] : own) {
    if (const auto found = placed.find(call); found != placed.end()) gaps.push_back(found->second - time);
  }
  if (gaps.empty()) return std::nullopt;
  std::ranges::sort(gaps);
  return (gaps[(gaps.size() - 1) / 2] + gaps[gaps.size() / 2]) / 2;
}

// Returns how many nodes had to be placed by their snapshots, the first included.
size_t shift_nodes(std::vector<Node>& nodes) {
  Calls placed;
  const auto place = [&](Node& node, Duration shift) {
    node.shift = shift;
    for (const auto& [call, time] : node.calls) placed.try_emplace(call, time + shift);
  };
  size_t by_snapshot = 0;
  for (Node& seed : nodes) {
    if (seed.shift) continue;
    place(seed, -seed.end);
    ++by_snapshot;
    for (bool grew = !seed.calls.empty(); std::exchange(grew, false);) {
      for (Node& node : nodes) {
        const std::optional<Duration> gap = node.shift ? std::nullopt : median_gap(placed, node.calls);
        if (!gap) continue;
        place(node, *gap);
        grew = true;
      }
    }
  }
  return by_snapshot;
}

std::string method_text(size_t nodes, size_t by_snapshot) {
  if (nodes == 1) return "These ranks share one clock, so their times compare exactly.";
  const std::string start = fmt::format("Times compare exactly only within each of the {} nodes. ", nodes);
  if (by_snapshot == nodes) {
    return start +
           "Nodes are lined up by their last snapshots, which may have been taken many seconds apart.";
  }
  std::string text = start +
                     "Nodes are lined up by the median gap between their calls of the same finished "
                     "collectives, so a node that is always late does not look late.";
  if (by_snapshot == 1) return text;
  return text + fmt::format(
                    " They fall into {} sets that share no such call; those are lined up by their last "
                    "snapshots, which may have been taken many seconds apart.",
                    by_snapshot);
}

}  // namespace

Duration bounded(Duration duration) { return std::clamp(duration, Duration{}, Duration(int64_t{1} << 58)); }

LinedUp line_up(std::span<const RankInfo> ranks) {
  std::vector<Node> nodes = nodes_of(ranks);
  LinedUp result{std::vector<Duration>(ranks.size()), method_text(nodes.size(), shift_nodes(nodes))};
  Duration end = Duration::min();
  for (const Node& node : nodes) {
    for (const size_t rank : node.ranks) {
      result.pulses[rank] = bounded(ranks[rank].snapshot->pulse) + *node.shift;
      end = std::max(end, result.pulses[rank]);
    }
  }
  for (Duration& pulse : result.pulses) pulse = -bounded(end - pulse);
  return result;
}

}  // namespace hangtrace::inspector
