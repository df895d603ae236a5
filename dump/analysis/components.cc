#include "dump/analysis/components.h"

#include <algorithm>

namespace hangtrace {
namespace {

using Kind = WaitGraph::Kind;

enum class Keep : uint8_t { All, Sinks };

// Tarjan's algorithm, without recursion: a chain may be as long as the job is large.
std::vector<std::vector<uint32_t>> strong_components(const std::vector<WaitGraph::Node>& nodes, Keep keep) {
  constexpr uint32_t kUnset = ~uint32_t{0};
  std::vector<uint32_t> visit(nodes.size(), kUnset);
  std::vector<uint32_t> lowest(nodes.size());
  std::vector<uint32_t> component(nodes.size(), kUnset);
  std::vector<uint32_t> open;
  std::vector<std::pair<uint32_t, size_t>> path;  // a node and its next edge
  std::vector<std::vector<uint32_t>> kept;
  uint32_t visits = 0;
  const auto enter = [&](uint32_t node) {
    visit[node] = lowest[node] = visits++;
    open.push_back(node);
    path.emplace_back(node, 0);
  };
  const auto close = [&](uint32_t head) {
    std::vector<uint32_t> members;
    for (; component[head] == kUnset; open.pop_back()) {
      component[open.back()] = head;
      members.push_back(open.back());
    }
    const auto stays = [&](uint32_t node) {
      return std::ranges::all_of(nodes[node].edges, [&](uint32_t to) { return component[to] == head; });
    };
    if (keep == Keep::All || std::ranges::all_of(members, stays)) kept.push_back(std::move(members));
  };
  for (uint32_t start = 0; start < nodes.size(); ++start) {
    if (visit[start] == kUnset) enter(start);
    while (!path.empty()) {
      const auto [node, edge] = path.back();
      if (edge < nodes[node].edges.size()) {
        ++path.back().second;
        const uint32_t to = nodes[node].edges[edge];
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
  return kept;
}

}  // namespace

std::vector<std::vector<uint32_t>> sink_components(const std::vector<WaitGraph::Node>& nodes) {
  return strong_components(nodes, Keep::Sinks);
}

std::vector<bool> on_certain_cycles(std::vector<WaitGraph::Node> nodes) {
  for (WaitGraph::Node& node : nodes) {
    if (node.kind == Kind::Together)
      std::erase_if(node.edges, [&](uint32_t to) { return nodes[to].started; });
  }
  const auto is_absence = [&](uint32_t node) { return nodes[node].kind == Kind::Absence; };
  std::vector<bool> certain(nodes.size());
  for (const std::vector<uint32_t>& component : strong_components(nodes, Keep::All)) {
    if (component.size() < 2 || std::ranges::none_of(component, is_absence)) continue;
    for (const uint32_t node : component) certain[node] = true;
  }
  return certain;
}

std::vector<uint32_t> distances_to(const std::vector<WaitGraph::Node>& nodes,
                                   const std::vector<uint32_t>& targets) {
  std::vector<std::vector<uint32_t>> sources(nodes.size());
  for (uint32_t from = 0; from < nodes.size(); ++from) {
    for (const uint32_t to : nodes[from].edges) sources[to].push_back(from);
  }
  std::vector<uint32_t> distances(nodes.size(), kUnreachable);
  std::vector<uint32_t> queue = targets;
  for (const uint32_t target : targets) distances[target] = 0;
  for (size_t next = 0; next < queue.size(); ++next) {
    for (const uint32_t from : sources[queue[next]]) {
      if (distances[from] != kUnreachable) continue;
      distances[from] = distances[queue[next]] + 1;
      queue.push_back(from);
    }
  }
  return distances;
}

}  // namespace hangtrace
