#include "dump/analysis/order.h"

#include <algorithm>
#include <map>

#include "dump/analysis/components.h"

namespace hangtrace {
namespace {

// Before this release a group's communicators are launched in the order of the calls, and since then in one
// that all ranks share.
constexpr uint32_t kFirstToSortGroups = 22600;

bool launches_in_turn(const Snapshot& snapshot) {
  return snapshot.nccl_version != 0 && snapshot.nccl_version < kFirstToSortGroups;
}

// One rank has reached `second` after `first`.
struct Succession {
  uint32_t rank;
  uint32_t from;  // the communicators
  uint32_t to;
  const Operation* first;
  const Operation* second;
};

void add_successions(const Job& job, const Launches& launches, uint32_t rank,
                     std::vector<Succession>& found) {
  const Job::Process& process = job.process_of(rank);
  std::vector<const Operation*> reached;
  for (const uint32_t index : launches.of_rank(rank)) {
    const Launch& launch = launches[index];
    if ((launch.order != 0 || launches_in_turn(*process.snapshot)) && !launch.on_host && !launch.queued &&
        !launch.blind && launch.settled)
      reached.insert(reached.end(), launch.operations.begin(), launch.operations.end());
  }
  std::ranges::sort(reached, {}, &Operation::id);
  std::vector<uint32_t> seen;
  const Operation* previous = nullptr;
  for (const Operation* operation : reached) {
    const uint32_t communicator =
        process.communicator_of[process.snapshot->channels[operation->channel].membership];
    if (std::ranges::count(seen, communicator) != 0) continue;
    if (previous != nullptr) found.push_back({rank, seen.back(), communicator, previous, operation});
    // A replay's order is not known, so it may be either.
    if (previous != nullptr && operation->id == 0)
      found.push_back({rank, communicator, seen.back(), operation, previous});
    seen.push_back(communicator);
    previous = operation;
  }
}

// Whether the second cannot start before the first has ended, which in turn needs every rank.
bool is_serial(const Job& job, const Succession& step) {
  const auto needs_all = [](const Operation* operation) {
    const CallTraits& call = traits(operation->arguments.call);
    return call.flow == Flow::Collective && !call.rooted;
  };
  return launches_in_turn(job.snapshot_of(step.rank)) && step.first->id != 0 &&
         step.first->launch == step.second->launch && step.first->stream == step.second->stream &&
         needs_all(step.first) && needs_all(step.second);
}

void add_cycles(const Job& job, const std::vector<Succession>& steps, bool deadlocks,
                std::vector<OrderCycle>& cycles) {
  if (steps.size() < 2) return;
  std::vector<WaitGraph::Node> graph(job.communicators.size());
  for (const Succession& step : steps) graph[step.from].edges.push_back(step.to);
  std::map<uint32_t, size_t> cycle_of;  // by communicator
  for (std::vector<uint32_t>& communicators : cyclic_components(graph)) {
    std::ranges::sort(communicators);
    for (const uint32_t communicator : communicators) cycle_of[communicator] = cycles.size();
    cycles.push_back({.communicators = std::move(communicators), .deadlocks = deadlocks});
  }
  std::map<std::pair<uint32_t, uint32_t>, size_t> order_of;
  for (const Succession& step : steps) {
    const auto index = cycle_of.find(step.from);
    if (index == cycle_of.end()) continue;
    OrderCycle& cycle = cycles[index->second];
    if (!std::ranges::binary_search(cycle.communicators, step.to)) continue;
    if (step.second->id == 0) continue;
    const RankInfo rank = job.info(step.rank);
    const auto [order, added] = order_of.try_emplace({step.from, step.to}, cycle.orders.size());
    if (added) cycle.orders.push_back({{}, {rank, *step.first}, {rank, *step.second}});
    cycle.orders[order->second].ranks.push_back(rank.label);
    if (cycle.ranks.empty() || cycle.ranks.back() != step.rank) cycle.ranks.push_back(step.rank);
  }
}

}  // namespace

std::vector<OrderCycle> find_order_cycles(const Job& job, const Launches& launches) {
  std::vector<Succession> all;
  for (const uint32_t rank : job.by_label) add_successions(job, launches, rank, all);
  std::vector<Succession> serial;
  std::ranges::copy_if(all, std::back_inserter(serial),
                       [&](const Succession& step) { return is_serial(job, step); });
  std::vector<OrderCycle> cycles;
  add_cycles(job, serial, true, cycles);
  add_cycles(job, all, false, cycles);
  return cycles;
}

}  // namespace hangtrace
