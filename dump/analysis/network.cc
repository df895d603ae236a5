#include "dump/analysis/network.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <unordered_set>

#include "dump/format/periods.h"

namespace hangtrace {
namespace {

using Finding = Network::Finding;

// One channel from one member to another.
struct Wire {
  struct End {
    const LinkEnd* counts = nullptr;  // null if its proxy has never been told of the link
    uint32_t rank = 0;                // that runs that proxy
  };
  End from;
  End to;

  [[nodiscard]] bool is_whole() const { return from.counts != nullptr && to.counts != nullptr; }
  // The rest are of a whole one.
  [[nodiscard]] bool is_awaited() const { return to.counts->posted > to.counts->moved; }
  [[nodiscard]] bool is_broken() const { return is_awaited() && from.counts->moved > to.counts->moved; }
  [[nodiscard]] bool is_starved() const { return is_awaited() && !is_broken(); }
  [[nodiscard]] bool has_unread() const { return to.counts->moved > to.counts->consumed; }
};

class Examiner {
 public:
  Examiner(const Job& job, const CheckpointPool& pool) : job_(job), pool_(pool) {}

  void add(const Job::Communicator& communicator) {
    const std::optional<std::vector<Wire>> wires = wires_of(communicator);
    is_complete_ = is_complete_ && wires;
    if (!wires) return;
    // What one proxy sends for several members is received together, and so waits for the last of them.
    const auto connection_of = [](const Wire& wire) {
      return std::tuple(wire.from.rank, wire.to.rank, wire.to.counts->channel, wire.to.counts->paired);
    };
    std::set<std::tuple<uint32_t, uint32_t, uint32_t, bool>> starved;
    for (const Wire& wire : *wires) {
      if (wire.is_whole() && wire.is_starved()) starved.insert(connection_of(wire));
    }
    for (const Wire& wire : *wires) {
      check_proxy(communicator, wire.from, wire.to);
      check_proxy(communicator, wire.to, wire.from);
      if (!wire.is_whole()) continue;
      if (wire.is_broken() && starved.contains(connection_of(wire))) {
        is_complete_ = false;
        continue;
      }
      wires_.push_back(wire);
      hosts_are_nodes_ = hosts_are_nodes_ && host_of(wire.from.rank) != host_of(wire.to.rank);
    }
  }

  void conclude(Report& report) const {
    std::set<uint32_t> blamed = stopped_;
    Network& network = report.network;
    if (!stopped_.empty()) {
      network.finding = has_exited_ ? Finding::ProxyExited : Finding::ProxyStopped;
    } else if (const std::set<Ranks> hops = add_hops(network); !hops.empty()) {
      network.finding = narrow(hops, blamed);
    } else if (is_complete_ && !wires_.empty()) {
      network.finding = Finding::NoHop;
      network.sink = find_sink();
    }
    for (const uint32_t rank : job_.by_label) {
      if (blamed.contains(rank))
        report.culprits.push_back(
            {job_.info(rank), stopped_.empty() ? Cause::BrokenLink : Cause::StoppedProxy});
    }
  }

 private:
  using Ranks = std::pair<uint32_t, uint32_t>;
  using Node = std::pair<std::string_view, uint32_t>;

  [[nodiscard]] std::string_view host_of(uint32_t rank) const { return job_.snapshot_of(rank).host; }
  [[nodiscard]] Node node_of(uint32_t rank) const {
    return {host_of(rank), hosts_are_nodes_ ? 0 : job_.ranks[rank].process};
  }

  // A proxy that stops leaves the counts still, so they have to stand for longer than it takes to see that.
  [[nodiscard]] std::optional<std::vector<Wire>> wires_of(const Job::Communicator& communicator) const {
    if (std::ssize(communicator.members) != communicator.size) return std::nullopt;
    std::map<std::tuple<int32_t, int32_t, uint32_t, bool>, Wire> wires;
    std::set<uint64_t> hashes;
    for (const Job::Member& member : communicator.members) {
      const Snapshot& snapshot = job_.snapshot_of(member.rank);
      const auto traffic = std::ranges::find_if(snapshot.traffic, [&](const Traffic& one) {
        return one.communicator == job_.membership(member).id && one.place == member.place;
      });
      if (traffic == snapshot.traffic.end() ||
          (!traffic->ends.empty() && traffic->quiet < 2 * settled_after(snapshot.timeout)))
        return std::nullopt;
      hashes.insert(traffic->hash);
      for (const LinkEnd& end : traffic->ends) {
        (end.sends ? wires[{end.place, end.peer, end.channel, end.paired}].from
                   : wires[{end.peer, end.place, end.channel, end.paired}].to) = {&end, member.rank};
      }
    }
    // A net plugin may call a receive complete before its data has come.
    const auto is_ahead = [](const Wire& wire) {
      return wire.is_whole() && wire.to.counts->moved > wire.from.counts->moved;
    };
    const auto all = std::views::values(wires);
    if (hashes.size() != 1 || std::ranges::any_of(all, is_ahead)) return std::nullopt;
    return std::vector(all.begin(), all.end());
  }

  // Whether the calls that gave the peer's proxy its work have returned on this side too, and not just now.
  [[nodiscard]] bool has_called_as_much(const Job::Communicator& communicator, const LinkEnd& end) const {
    const auto channel_of = [&](int32_t place, int32_t peer, bool sends) -> const Channel* {
      const Job::Member* member = communicator.at(place);
      if (member == nullptr) return nullptr;
      const auto index = end.paired ? job_.channel(*member, sends ? Flow::Send : Flow::Recv, peer)
                                    : job_.channel(*member, Flow::Collective, 0);
      return index ? &job_.snapshot_of(member->rank).channels[*index] : nullptr;
    };
    const Channel* own = channel_of(end.place, end.peer, end.sends);
    const Channel* theirs = channel_of(end.peer, end.place, !end.sends);
    if (own == nullptr || theirs == nullptr || own->quiet < settled_after(job_.snapshot_of(0).timeout))
      return false;
    // Behind a graph, a call's work reaches the proxy only once the GPU has got that far.
    if (!own->replayed && job_.membership(*communicator.at(end.place)).captured) return false;
    if (own->replayed && job_.snapshot_of(communicator.at(end.place)->rank).marks == Marks::Light)
      return false;
    const std::vector<Checkpoint>& returned = pool_.of(*own);
    return (own->replayed ? own->issued : returned.empty() ? 0 : returned.back().position) >= theirs->issued;
  }

  // One that sleeps with nothing to do is as it should be.
  void check_proxy(const Job::Communicator& communicator, const Wire::End& own, const Wire::End& other) {
    if (own.counts != nullptr && own.counts->proxy == Proxy::Runs) return;
    const bool is_behind = other.counts != nullptr &&
                           other.counts->expected > (own.counts != nullptr ? own.counts->expected : 0);
    if (own.counts != nullptr &&
        (own.counts->busy || (is_behind && has_called_as_much(communicator, *own.counts)))) {
      stopped_.insert(own.rank);
      has_exited_ = has_exited_ || own.counts->proxy == Proxy::Exited;
    } else if (is_behind) {
      is_complete_ = false;
    }
  }

  std::set<Ranks> add_hops(Network& network) const {
    std::map<Ranks, Hop> hops;
    for (const Wire& wire : wires_ | std::views::filter(&Wire::is_broken)) {
      const Ranks ranks(wire.from.rank, wire.to.rank);
      Hop& hop = hops.try_emplace(ranks, Hop{job_.info(ranks.first), job_.info(ranks.second)}).first->second;
      if (std::ranges::count(hop.channels, wire.to.counts->channel) == 0)
        hop.channels.push_back(wire.to.counts->channel);
      hop.steps += wire.from.counts->moved - wire.to.counts->moved;
    }
    std::ranges::copy(std::views::values(hops), std::back_inserter(network.hops));
    std::ranges::sort(network.hops, {},
                      [](const Hop& hop) { return std::pair(hop.from.label, hop.to.label); });
    for (Hop& hop : network.hops) std::ranges::sort(hop.channels);
    const auto ends = std::views::keys(hops);
    return {ends.begin(), ends.end()};
  }

  // Where all hops lie between the same two nodes, either may be at fault, however many ranks each has in
  // them.
  Finding narrow(const std::set<Ranks>& hops, std::set<uint32_t>& blamed) const {
    std::map<Node, size_t> touches;
    for (const auto& [from, to] : hops) {
      blamed.insert({from, to});
      ++touches[node_of(from)];
      ++touches[node_of(to)];
    }
    std::erase_if(touches, [&](const auto& node) { return node.second != hops.size(); });
    if (touches.size() != 1) return Finding::BrokenHops;
    std::erase_if(blamed, [&](uint32_t rank) { return node_of(rank) != touches.begin()->first; });
    std::set<std::string_view> nics;
    for (const uint32_t rank : blamed) nics.insert(job_.info(rank).nic());
    return blamed.size() == 1                       ? Finding::OneRank
           : nics.size() == 1 && !nics.contains("") ? Finding::OneNic
                                                    : Finding::OneNode;
  }

  // The one node that, on some channel, has been sent all that it waits for, and leaves its successor
  // waiting.
  [[nodiscard]] const Snapshot* find_sink() const {
    struct Flows {
      uint32_t rank = 0;
      bool takes = false;
      bool lacks = false;
      bool withholds = false;
    };
    std::map<std::tuple<Node, uint32_t>, Flows> all;
    for (const Wire& wire : wires_) {
      Flows& receiver = all[{node_of(wire.to.rank), wire.to.counts->channel}];
      receiver.rank = wire.to.rank;
      receiver.takes = receiver.takes || wire.has_unread();
      receiver.lacks = receiver.lacks || (wire.is_starved() && !wire.has_unread());
      Flows& sender = all[{node_of(wire.from.rank), wire.to.counts->channel}];
      sender.withholds = sender.withholds || wire.is_starved();
    }
    std::map<Node, uint32_t> sinks;
    for (const Flows& flows : std::views::values(all)) {
      if (flows.takes && !flows.lacks && flows.withholds) sinks[node_of(flows.rank)] = flows.rank;
    }
    return sinks.size() == 1 ? &job_.snapshot_of(sinks.begin()->second) : nullptr;
  }

  const Job& job_;
  const CheckpointPool& pool_;
  std::vector<Wire> wires_;  // the whole ones
  std::set<uint32_t> stopped_;
  bool has_exited_ = false;
  bool is_complete_ = true;
  bool hosts_are_nodes_ = true;  // NCCL may have been told otherwise
};

}  // namespace

void examine_network(const Job& job, const CheckpointPool& pool, Report& report) {
  std::unordered_set<uint64_t> stuck;
  for (const RankOperation& wait : report.waits) {
    if (wait.operation.gpu == GpuState::Reached)
      stuck.insert(wait.rank.snapshot->membership_of(wait.operation).id);
  }
  Examiner examiner(job, pool);
  for (const Job::Communicator& communicator : job.communicators) {
    const auto is_stuck = [&](const Job::Member& member) {
      return stuck.contains(job.membership(member).id);
    };
    if (std::ranges::any_of(communicator.members, is_stuck)) examiner.add(communicator);
  }
  examiner.conclude(report);
  if (report.cause != Cause::Stretch) return;
  // Only a fault that the counts show rules out a stalled GPU.
  if (report.culprits.empty()) {
    report.network = {};
  } else {
    report.verdict = Verdict::Transport;
    report.cause = Cause::NoProgress;
  }
}

}  // namespace hangtrace
