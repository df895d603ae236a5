#include "dump/analysis/ends.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "dump/analysis/components.h"
#include "dump/analysis/deaths.h"
#include "dump/analysis/order.h"
#include "dump/format/periods.h"

namespace hangtrace {
namespace {

using Node = WaitGraph::Node;
using Kind = WaitGraph::Kind;
using Doubt = WaitGraph::Doubt;

class Classifier {
 public:
  Classifier(const Job& job, const Launches& launches, const WaitGraph& graph)
      : job_(job), launches_(launches), nodes_(graph.nodes), certain_(on_certain_cycles(graph.nodes)) {}

  std::vector<Ending> classify(size_t roots) {
    std::vector<Ending> endings;
    for (const std::vector<uint32_t>& component : sink_components(nodes_)) {
      const auto has = [&](Kind kind) {
        return std::ranges::any_of(component, [&](uint32_t node) { return nodes_[node].kind == kind; });
      };
      Ending ending = has(Kind::End)       ? end(nodes_[component[0]])
                      : has(Kind::Absence) ? cycle(component)
                                           : together(component);
      ending.nodes = component;
      if (ending.cause == Cause::NoProgress) blame_order(ending);
      ending.verdict = verdict_of(ending.cause);
      endings.push_back(std::move(ending));
    }
    drop_fresh_meetings(endings);
    keep_first_to_go(endings);
    std::ranges::stable_sort(endings, {}, [](const Ending& ending) {
      // A member that cannot be named outranks nothing that can be.
      const bool unnamed = ending.verdict == Verdict::Missing && ending.culprits.empty();
      return std::tuple(unnamed ? Verdict::DeviceStall : ending.verdict, unnamed, ending.provisional);
    });
    put_guesses_last(endings, roots);
    return endings;
  }

 private:
  // What a wait is known to need outranks a rank that is merely idle while others wait outside NCCL.
  void put_guesses_last(std::vector<Ending>& endings, size_t roots) const {
    const auto is_guess = [](const Node& node) { return node.meeting != nullptr && node.meeting->guessed; };
    if (std::ranges::none_of(nodes_, is_guess)) return;
    std::vector<uint32_t> starts(roots);
    std::iota(starts.begin(), starts.end(), 0);
    const std::vector<bool> needed = reached_from(nodes_, std::move(starts), is_guess);
    for (Ending& ending : endings) {
      ending.guessed =
          ending.verdict > Verdict::Unresponsive && !ending.went_first &&
          (!needed[ending.nodes.front()] ||
           std::ranges::any_of(ending.nodes, [&](uint32_t node) { return is_guess(nodes_[node]); }));
    }
    const auto is_known = [](const Ending& ending) {
      return !ending.guessed && ending.verdict != Verdict::Unknown;
    };
    if (std::ranges::any_of(endings, is_known))
      std::ranges::stable_partition(endings, std::logical_not(), &Ending::guessed);
  }

  [[nodiscard]] Ending end(const Node& node) const {
    // A rank with no line may be waiting with the others, and writing to another log.
    if (node.cause == Cause::NeverJoined && !knows_liveness_) return {.cause = Cause::Unheard};
    // It may be waiting, unseen, to create a communicator with a rank that has no dump.
    if (node.cause == Cause::NotCalled && node.rank && !job_.snapshot_of(*node.rank).knows().creation &&
        job_.ranks.size() < job_.ranks_expected) {
      return {.cause = Cause::Unheard, .culprits = {{job_.info(*node.rank), Cause::Unheard}}};
    }
    Ending ending{.cause = node.cause, .provisional = node.provisional};
    if (node.rank) ending.culprits = {{job_.info(*node.rank), node.cause}};
    if (node.label != GlobalRank::Unnamed) ending.culprits = {{{node.label}, node.cause}};
    return ending;
  }

  [[nodiscard]] Ending together(const std::vector<uint32_t>& component) const {
    Ending ending{.cause = Cause::NoProgress};
    for (const uint32_t node : component) {
      if (nodes_[node].kind != Kind::Together) continue;
      ending.cause = std::max(ending.cause, nodes_[node].cause);
      ending.provisional = ending.provisional || nodes_[node].provisional;
    }
    ending.provisional = ending.provisional || ending.cause == Cause::StillMoving;
    for (const uint32_t node : component) {
      if (ending.cause != Cause::NoProgress || nodes_[node].kind != Kind::Together) continue;
      if (const auto rank = finished_uncompared(*nodes_[node].meeting))
        return {.cause = Cause::Uncounted, .culprits = {{job_.info(*rank), Cause::Uncounted}}};
    }
    return ending;
  }

  void blame_order(Ending& ending) {
    if (!order_cycles_) order_cycles_ = find_order_cycles(job_, launches_);
    for (const OrderCycle& cycle : *order_cycles_) {
      const auto is_on_it = [&](uint32_t node) {
        return nodes_[node].meeting != nullptr &&
               std::ranges::binary_search(cycle.communicators, nodes_[node].meeting->communicator);
      };
      if (std::ranges::none_of(ending.nodes, is_on_it)) continue;
      ending.cause = cycle.deadlocks ? Cause::OppositeOrder : Cause::OrderDiffers;
      ending.orders = cycle.orders;
      for (size_t i = 0; cycle.deadlocks && i < cycle.ranks.size(); ++i)
        ending.culprits.push_back({job_.info(cycle.ranks[i]), ending.cause});
      return;
    }
  }

  // A member that has finished what others are stuck in may have disagreed with them, unless its line still
  // has the digest to show that it did not.
  [[nodiscard]] std::optional<uint32_t> finished_uncompared(const Meeting& meeting) const {
    for (const Attendee& attendee : meeting.attendees) {
      if (attendee.arrival == Arrival::Finished && attendee.channel != nullptr &&
          !job_.snapshot_of(attendee.member->rank).knows().all_state &&
          std::ranges::count(attendee.channel->checkpoints, meeting.position, &Checkpoint::position) == 0)
        return attendee.member->rank;
    }
    return std::nullopt;
  }

  // The nodes that a launch of the same process needs directly, as when one thread skips one of its GPUs.
  [[nodiscard]] std::set<uint32_t> needed_by_siblings(const std::vector<uint32_t>& component) const {
    const auto process = [&](uint32_t node) { return job_.ranks[nodes_[node].rank.value_or(0)].process; };
    std::set<std::pair<uint32_t, uint32_t>> attended;  // an Absence, and a process with a launch in it
    for (const uint32_t launch : component) {
      if (nodes_[launch].kind != Kind::Launch) continue;
      for (const uint32_t meeting : nodes_[launch].edges) attended.emplace(meeting, process(launch));
    }
    std::set<uint32_t> needed;
    for (const uint32_t meeting : component) {
      if (nodes_[meeting].kind != Kind::Absence) continue;
      for (const uint32_t absent : nodes_[meeting].edges) {
        if (attended.contains({meeting, process(absent)})) needed.insert(absent);
      }
    }
    return needed;
  }

  // The nodes of a cycle that are not merely waiting in it. A certain cycle needs no others to explain it,
  // and a launch that it touches only through meetings that all have come to holds nobody up.
  [[nodiscard]] std::set<uint32_t> holding_up(const std::vector<uint32_t>& component) const {
    const bool has_certain = std::ranges::any_of(component, [&](uint32_t node) { return certain_[node]; });
    const auto counts = [&](uint32_t node) {
      return nodes_[node].kind != Kind::Together && (certain_[node] || !has_certain);
    };
    std::set<uint32_t> holding;
    for (const uint32_t from : component) {
      for (const uint32_t to : nodes_[from].edges) {
        if (counts(from) && counts(to)) holding.insert({from, to});
      }
    }
    return holding;
  }

  [[nodiscard]] Ending cycle(const std::vector<uint32_t>& component) const {
    const bool some_host_waits = std::ranges::any_of(component, [&](uint32_t node) {
      return nodes_[node].kind == Kind::Host && nodes_[node].doubt != Doubt::HostIsFree;
    });
    const bool borrows =
        std::ranges::any_of(component, [&](uint32_t node) { return nodes_[node].doubt == Doubt::Borrowed; });
    const std::set<uint32_t> needed = borrows ? needed_by_siblings(component) : std::set<uint32_t>();
    for (const Doubt doubt : {Doubt::Leaving, Doubt::Borrowed, Doubt::HostIsFree}) {
      Ending ending;
      for (const uint32_t index : component) {
        const Node& node = nodes_[index];
        if (node.doubt != doubt || (doubt == Doubt::HostIsFree && !some_host_waits)) continue;
        if (doubt == Doubt::Borrowed && !needed.contains(index)) continue;
        ending.cause = doubt == Doubt::Leaving   ? Cause::Left
                       : node.kind == Kind::Host ? Cause::NotCalled
                                                 : Cause::GpuBehind;
        ending.culprits.push_back({job_.info(node.rank.value_or(0)), ending.cause});
      }
      if (!ending.culprits.empty()) return ending;
    }
    const std::set<uint32_t> holding = holding_up(component);
    std::set<uint32_t> ranks;
    for (const uint32_t index : component) {
      const Node& node = nodes_[index];
      if (node.kind != Kind::Launch) continue;
      const Launch& launch = launches_[node.launch];
      if (!launch.queued && !launch.failed && !launch.settled) {
        return {.cause = Cause::StillMoving, .provisional = true};
      }
      if (holding.contains(index)) ranks.insert(launch.rank);
    }
    Ending ending{.cause = Cause::Cycle};
    for (const uint32_t rank : ranks) ending.culprits.push_back({job_.info(rank), Cause::Cycle});
    std::ranges::sort(ending.culprits, {}, [](const Culprit& culprit) { return culprit.rank.label; });
    return ending;
  }

  // A meeting that has only just become complete is progress, unless others wait for its members elsewhere.
  // With ranks unheard that is not certain: one of them may have seen that the last to come has stopped.
  void drop_fresh_meetings(std::vector<Ending>& endings) const {
    if (job_.ranks.size() < job_.ranks_expected) return;
    std::vector<uint32_t> queue;
    for (uint32_t node = 0; node < nodes_.size(); ++node) {
      if (nodes_[node].kind == Kind::Absence) queue.push_back(node);
    }
    const std::vector<bool> waited_for = reached_from(nodes_, std::move(queue));
    std::erase_if(endings, [&](const Ending& ending) {
      return ending.cause == Cause::StillMoving && !waited_for[ending.nodes.front()];
    });
  }

  // The first to go need not be one that anybody waits for.
  void keep_first_to_go(std::vector<Ending>& endings) const {
    Duration needed = Duration::min();
    std::vector<uint32_t> nodes;
    std::set<std::optional<uint32_t>> ends;
    for (const Ending& ending : endings) {
      if (!ending.is_crash()) continue;
      needed = std::max(needed, ending.culprits[0].rank.since);
      nodes.push_back(ending.nodes.front());
      ends.insert(nodes_[nodes.back()].rank);
    }
    if (nodes.empty()) return;

    std::vector<uint32_t> candidates;
    for (uint32_t rank = 0; rank < job_.ranks.size(); ++rank) {
      const RankInfo info = job_.info(rank);
      const auto only_waited = [&](uint32_t index) {
        return launches_[index].failed || launches_[index].settled;
      };
      if (!info.crashed() || info.since - needed > info.snapshot->timeout) continue;
      if (ends.contains(rank) || std::ranges::none_of(launches_.of_rank(rank), only_waited))
        candidates.push_back(rank);
    }
    const std::vector<Culprit> first = first_to_go(job_, std::move(candidates));
    const bool silent_too = first.back().cause == Cause::Silent;
    // A launcher ends the rest of the node, whose silence would outrank a death that is in doubt.
    const Snapshot& dead = *first.front().rank.snapshot;
    const auto followed_it = [&](const Snapshot& silent) {
      return first.front().cause == Cause::Victim && silent.clock == dead.clock &&
             silent.pulse + kTogether >= dead.pulse;
    };
    std::erase_if(endings, [&](const Ending& ending) {
      return ending.is_crash() || (ending.cause == Cause::Silent &&
                                   (silent_too || followed_it(*ending.culprits.front().rank.snapshot)));
    });
    const Verdict of_silence =
        first.front().cause == Cause::Silent ? Verdict::Unresponsive : verdict_of(first.front().cause);
    for (const Culprit& culprit : first) {
      endings.push_back({.verdict = culprit.cause == Cause::Silent ? of_silence : verdict_of(culprit.cause),
                         .cause = culprit.cause,
                         .culprits = {culprit},
                         .nodes = &culprit == first.data() ? nodes : std::vector{nodes[0]},
                         .went_first = true});
    }
  }

  const Job& job_;
  const Launches& launches_;
  const std::vector<Node>& nodes_;
  std::vector<bool> certain_;
  std::optional<std::vector<OrderCycle>> order_cycles_;
  bool knows_liveness_ = std::ranges::all_of(
      job_.processes, [](const Job::Process& process) { return process.snapshot->knows().liveness; });
};

}  // namespace

Verdict verdict_of(Cause cause) {
  switch (cause) {
    case Cause::NotCalled:
    case Cause::NeverJoined:
    case Cause::Exited:
    case Cause::Left:
    case Cause::Late:
      return Verdict::Missing;
    case Cause::Gone:
      return Verdict::Dead;
    case Cause::Silent:
      return Verdict::Unresponsive;
    case Cause::GpuBehind:
    case Cause::GpuFault:
    case Cause::Overtaken:
      return Verdict::DeviceStall;
    case Cause::Cycle:
    case Cause::OppositeOrder:
      return Verdict::Deadlock;
    case Cause::NoProgress:
    case Cause::StoppedProxy:
    case Cause::BrokenLink:
      return Verdict::Transport;
    default:
      return Verdict::Unknown;
  }
}

std::vector<Ending> classify_ends(const Job& job, const Launches& launches, const WaitGraph& graph,
                                  size_t roots) {
  return Classifier(job, launches, graph).classify(roots);
}

}  // namespace hangtrace
