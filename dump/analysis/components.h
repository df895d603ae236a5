// The ends of a wait graph.
#pragma once

#include <vector>

#include "dump/analysis/wait_graph.h"

namespace hangtrace {

// The strongly connected components that no edge leaves, each as its nodes.
std::vector<std::vector<uint32_t>> sink_components(const std::vector<WaitGraph::Node>& nodes);

// Those that have more than one node.
std::vector<std::vector<uint32_t>> cyclic_components(const std::vector<WaitGraph::Node>& nodes);

// For each node, whether it is on a cycle that lacks a rank even if each operation of a started group can
// finish by itself, which no snapshot shows.
std::vector<bool> on_certain_cycles(const std::vector<WaitGraph::Node>& nodes);

// For each node, whether edges lead to it from `starts`. They are not followed out of a node that `stops`.
std::vector<bool> reached_from(const std::vector<WaitGraph::Node>& nodes, std::vector<uint32_t> starts,
                               bool (*stops)(const WaitGraph::Node&) = nullptr);

// For each node, the number of edges to the nearest of `targets`, or kUnreachable.
constexpr uint32_t kUnreachable = ~uint32_t{0};
std::vector<uint32_t> distances_to(const std::vector<WaitGraph::Node>& nodes,
                                   const std::vector<uint32_t>& targets);

}  // namespace hangtrace
