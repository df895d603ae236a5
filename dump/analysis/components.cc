#include "dump/analysis/components.h"

#include <algorithm>
#include <numeric>

namespace hangtrace {
namespace {

using Kind = WaitGraph::Kind;

// Tarjan's algorithm, without recursion: a chain may be as long as the job is large. It takes the edges that
// `follows(from, to)` allows, and calls `found(members, is_sink)` for each strongly connected component.
template <class Follows, class Found>
void strong_components(const std::vector<WaitGraph::Node>& nodes, Follows follows, Found found) {
  constexpr uint32_t kUnset = ~uint32_t{0};
  std::vector<uint32_t> visit(nodes.size(), kUnset);
  std::vector<uint32_t> lowest(nodes.size());
  std::vector<uint32_t> component(nodes.size(), kUnset);
  std::vector<uint32_t> open;
  std::vector<std::pair<uint32_t, size_t>> path;  // a node and its next edge
  std::vector<uint32_t> members;
  uint32_t visits = 0;
  const auto enter = [&](uint32_t node) {
    visit[node] = lowest[node] = visits++;
    open.push_back(node);
    path.emplace_back(node, 0);
  };
  const auto close = [&](uint32_t head) {
    members.clear();
    for (; component[head] == kUnset; open.pop_back()) {
      component[open.back()] = head;
      members.push_back(open.back());
    }
    const auto stays = [&](uint32_t node) {
      return std::ranges::all_of(nodes[node].edges,
                                 [&](uint32_t to) { return component[to] == head || !follows(node, to); });
    };
    found(members, std::ranges::all_of(members, stays));
  };
  for (uint32_t start = 0; start < nodes.size(); ++start) {
    if (visit[start] == kUnset) enter(start);
    while (!path.empty()) {
      const auto [node, edge] = path.back();
      if (edge < nodes[node].edges.size()) {
        ++path.back().second;
        const uint32_t to = nodes[node].edges[edge];
        if (!follows(node, to)) continue;
        if (visit[to] == kUnset) {
          enter(to);
        } else if (component[to] == kUnset) {
          lowest[node] = std::min(lowest[node], visit[to]);
        }
        continue;
      }
      path.pop_back();
      if (!path.empty()) lowest[path.back().first] = std::min(lowest[path.back().first], lowest[node]);
      if (lowest[node] == visit[node]) close(node);
    }
  }
}

}  // namespace

std::vector<std::vector<uint32_t>> sink_components(const std::vector<WaitGraph::Node>& nodes) {
  std::vector<std::vector<uint32_t>> sinks;
  strong_components(
      nodes, [](uint32_t /*from*/, uint32_t /*to*/) { return true; },
      [&](const std::vector<uint32_t>& members, bool is_sink) {
        if (is_sink) sinks.push_back(members);
      });
  return sinks;
}

std::vector<std::vector<uint32_t>> cyclic_components(const std::vector<WaitGraph::Node>& nodes) {
  std::vector<std::vector<uint32_t>> cycles;
  strong_components(
      nodes, [](uint32_t /*from*/, uint32_t /*to*/) { return true; },
      [&](const std::vector<uint32_t>& members, bool /*is_sink*/) {
        if (members.size() > 1) cycles.push_back(members);
      });
  return cycles;
}

std::vector<bool> on_certain_cycles(const std::vector<WaitGraph::Node>& nodes) {
  const auto is_certain = [&](uint32_t from, uint32_t to) {
    return nodes[from].kind != Kind::Together || !nodes[to].started;
  };
  const auto is_absence = [&](uint32_t node) { return nodes[node].kind == Kind::Absence; };
  std::vector<bool> certain(nodes.size());
  strong_components(nodes, is_certain, [&](const std::vector<uint32_t>& members, bool /*is_sink*/) {
    if (members.size() < 2 || std::ranges::none_of(members, is_absence)) return;
    for (const uint32_t node : members) certain[node] = true;
  });
  return certain;
}

std::vector<bool> reached_from(const std::vector<WaitGraph::Node>& nodes, std::vector<uint32_t> starts,
                               bool (*stops)(const WaitGraph::Node&)) {
  std::vector<bool> reached(nodes.size());
  while (!starts.empty()) {
    const uint32_t node = starts.back();
    starts.pop_back();
    if (reached[node]) continue;
    reached[node] = true;
    if (stops == nullptr || !stops(nodes[node]))
      starts.insert(starts.end(), nodes[node].edges.begin(), nodes[node].edges.end());
  }
  return reached;
}

std::vector<uint32_t> distances_to(const std::vector<WaitGraph::Node>& nodes,
                                   const std::vector<uint32_t>& targets) {
  // The edges into node N come from sources[first[N]] up to sources[first[N + 1]].
  std::vector<uint32_t> first(nodes.size() + 1);
  for (const WaitGraph::Node& node : nodes) {
    for (const uint32_t to : node.edges) ++first[to];
  }
  std::partial_sum(first.begin(), first.end(), first.begin());
  std::vector<uint32_t> sources(first.back());
  for (uint32_t from = 0; from < nodes.size(); ++from) {
    for (const uint32_t to : nodes[from].edges) sources[--first[to]] = from;
  }
  std::vector<uint32_t> distances(nodes.size(), kUnreachable);
  std::vector<uint32_t> queue = targets;
  for (const uint32_t target : targets) distances[target] = 0;
  for (size_t next = 0; next < queue.size(); ++next) {
    for (uint32_t edge = first[queue[next]]; edge < first[queue[next] + 1]; ++edge) {
      const uint32_t from = sources[edge];
      if (distances[from] != kUnreachable) continue;
      distances[from] = distances[queue[next]] + 1;
      queue.push_back(from);
    }
  }
  return distances;
}

}  // namespace hangtrace
