#include "dump/analysis/chain.h"

#include <algorithm>
#include <set>

#include "dump/analysis/components.h"
#include "dump/analysis/history.h"

namespace hangtrace {
namespace {

using Node = WaitGraph::Node;
using Kind = WaitGraph::Kind;

// From the root that is furthest from the ending, so that the chain shows every step.
std::vector<uint32_t> longest_approach(const std::vector<Node>& nodes, size_t roots, const Ending& ending) {
  const std::vector<uint32_t> distances = distances_to(nodes, ending.nodes);
  std::optional<uint32_t> start;
  for (uint32_t root = 0; root < roots; ++root) {
    if (distances[root] != kUnreachable && (!start || distances[root] > distances[*start])) start = root;
  }
  std::vector<uint32_t> path{start.value_or(ending.nodes.front())};
  while (distances[path.back()] != 0) {
    path.push_back(
        *std::ranges::min_element(nodes[path.back()].edges, {}, [&](uint32_t to) { return distances[to]; }));
  }
  return path;
}

// Once round an ending that is a cycle, finishing at a culprit if the cycle has only some.
std::vector<uint32_t> lap(const Job& job, const Launches& launches, const std::vector<Node>& nodes,
                          const Ending& ending) {
  const auto preference = [&](uint32_t index) {
    const Node& node = nodes[index];
    const GlobalRank label = node.rank ? job.ranks[*node.rank].label : GlobalRank::Unnamed;
    const bool blamed = !ending.culprits.empty() && (label == ending.culprits.front().rank.label ||
                                                     (ending.guessed && ending.cause == Cause::Cycle));
    const bool apt = ending.verdict == Verdict::Deadlock || ending.culprits.empty()
                         ? node.kind == Kind::Launch && (blamed || ending.culprits.empty())
                         : node.doubt != WaitGraph::Doubt::None && blamed;
    // A wait that may be for anybody leads straight back to itself.
    return std::tuple(!apt, node.kind == Kind::Launch && launches[node.launch].outside, label);
  };
  const uint32_t start = *std::ranges::min_element(ending.nodes, {}, preference);
  const std::vector<uint32_t> distances = distances_to(nodes, {start});
  std::vector<uint32_t> path{start};
  while (!nodes[path.back()].edges.empty() && (path.size() == 1 || path.back() != start)) {
    path.push_back(
        *std::ranges::min_element(nodes[path.back()].edges, {}, [&](uint32_t to) { return distances[to]; }));
  }
  return path;
}

Link make_link(const Job& job, const Meeting& meeting, RankOperation example) {
  Link link{.example = example, .guessed = meeting.guessed};
  uint64_t needed = meeting.position;
  for (const Attendee& attendee : meeting.attendees) {
    if (attendee.member == nullptr) {
      link.unheard.push_back(attendee.place);
    } else if (attendee.arrival != Arrival::Finished) {
      (attendee.arrival < Arrival::Present ? link.absent : link.ranks)
          .push_back(job.ranks[attendee.member->rank].label);
    }
    if (attendee.arrival == Arrival::NotCalled)
      needed = std::min(needed, attendee.channel != nullptr ? attendee.channel->issued + 1 : 1);
  }
  std::ranges::sort(link.ranks);
  std::ranges::sort(link.absent);
  // With no marks only the last call is pending, and the one that the peer lacks may be an earlier one.
  if (example.operation.gpu == GpuState::Unknown && needed < meeting.position) {
    const History history(*example.rank.snapshot, example.operation.channel);
    if (const auto earlier = history.find(needed)) {
      link.example.operation = *earlier;
      link.example.operation.waited = earlier->age;
    }
  }
  return link;
}

// The waits of a cycle that may be for anybody, and that one lap does not pass.
void add_outside_links(const Job& job, Launches& launches, const std::vector<Node>& nodes,
                       const std::vector<uint32_t>& path, const Ending& ending, Report& report) {
  std::set<const Meeting*> shown;
  for (const uint32_t index : path) shown.insert(nodes[index].meeting);
  std::vector<uint32_t> members = ending.nodes;
  std::ranges::sort(members);
  for (const uint32_t index : members) {
    if (nodes[index].kind != Kind::Launch || !launches[nodes[index].launch].outside) continue;
    const Launch& launch = launches[nodes[index].launch];
    const Meeting& meeting = launches.meeting(launch, *launch.operations.front());
    if (meeting.guessed && shown.insert(&meeting).second)
      report.chain.push_back(make_link(job, meeting, {job.info(launch.rank), *launch.operations.front()}));
  }
}

// The longest first.
std::vector<RankOperation> list_waits(const Job& job, Launches& launches, const std::vector<Node>& nodes) {
  struct Wait {
    Duration waited;
    uint32_t rank;
    const Operation* operation;
  };
  std::vector<Wait> found;
  for (const Node& node : nodes) {
    if (node.kind != Kind::Launch) continue;
    const Launch& launch = launches[node.launch];
    const auto unmet = std::ranges::find_if(launch.operations, [&](const Operation* operation) {
      if (launch.operations.size() == 1) return true;
      const Meeting& meeting = launches.meeting(launch, *operation);
      return !meeting.complete && !meeting.held_by.contains(node.launch);
    });
    const Operation* operation = unmet != launch.operations.end() ? *unmet : launch.operations.front();
    found.push_back({operation->waited, launch.rank, operation});
  }
  std::ranges::stable_sort(found, std::greater{}, &Wait::waited);
  std::vector<RankOperation> waits;
  waits.reserve(found.size());
  for (const Wait& wait : found) waits.push_back({job.info(wait.rank), *wait.operation});
  return waits;
}

}  // namespace

void trace_chain(const Job& job, Launches& launches, const WaitGraph& graph, size_t roots,
                 const Ending& ending, Report& report) {
  const std::vector<Node>& nodes = graph.nodes;
  report.waits = list_waits(job, launches, nodes);

  const bool is_end = nodes[ending.nodes.front()].kind == Kind::End;
  const std::vector<uint32_t> path = is_end || ending.nodes.size() == 1
                                         ? longest_approach(nodes, roots, ending)
                                         : lap(job, launches, nodes, ending);
  const Meeting* last = nullptr;
  for (size_t step = 0; step < path.size(); ++step) {
    if (nodes[path[step]].kind != Kind::Launch) continue;
    const Launch& launch = launches[nodes[path[step]].launch];
    const Meeting* next = step + 1 < path.size() ? nodes[path[step + 1]].meeting : nullptr;
    // A launch that waits on its own GPU is a link only where nothing waits for it.
    if (next == nullptr && (last != nullptr || step + 2 < path.size())) continue;
    const auto operation = std::ranges::find_if(launch.operations, [&](const Operation* candidate) {
      return next == nullptr || &launches.meeting(launch, *candidate) == next;
    });
    last = &launches.meeting(launch, **operation);
    report.chain.push_back(make_link(job, *last, {job.info(launch.rank), **operation}));
  }
  if (ending.cause == Cause::Cycle) add_outside_links(job, launches, nodes, path, ending, report);
}

}  // namespace hangtrace
