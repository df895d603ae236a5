// Steps flow through rings, trees and all-to-alls until a fault stops them, and no innocent rank is named.
#include <gtest/gtest.h>

#include <map>
#include <set>

#include "dump/analysis/analyze.h"
#include "tests/property/dice.h"

namespace hangtrace::model::links {
namespace {

using namespace std::chrono_literals;

using Finding = Network::Finding;

constexpr uint64_t kWindow = 8;     // steps that a link holds
constexpr uint64_t kEarlier = 100;  // steps of the operations that went well

enum class Pattern : uint8_t { Ring, Tree, AllToAll };
enum class Harm : uint8_t { OneHop, AllHopsOfARank, AllHopsOfANode, ProxyBefore, ProxyDuring, InsideANode };

struct Edge {
  int from = 0;
  int to = 0;
  uint32_t channel = 0;
  uint64_t made = 0;  // by the sender's GPU
  uint64_t seen = 0;  // of those, by its proxy
  uint64_t posted = 0;
  uint64_t received = 0;
  uint64_t consumed = 0;
};

// A rank takes a step from each input, and puts one on each output.
struct Stage {
  int rank = 0;
  std::vector<size_t> inputs;
  std::vector<size_t> outputs;
  uint64_t left = 0;
};

class Fabric {
 public:
  explicit Fabric(uint64_t seed) : dice_(seed) {
    for (uint32_t channel = dice_.between(1, 3); channel-- > 0;) lay_out(channel);
    std::vector<const Edge*> crossing;
    for (const Edge& edge : edges_) {
      if (crosses(edge)) crossing.push_back(&edge);
    }
    hit_ = *crossing[dice_.below(crossing.size())];
    victim_ = dice_.percent(50) ? hit_.from : hit_.to;
    const int onset = harm == Harm::ProxyBefore ? 0 : dice_.below(6);
    for (int tick = 0; move(tick >= onset) || tick < onset; ++tick) {
    }
  }

  [[nodiscard]] bool is_stuck(int rank) const {
    return std::ranges::any_of(stages_,
                               [&](const Stage& stage) { return stage.rank == rank && stage.left != 0; });
  }

  // The ends of a lone hop cannot be told apart.
  [[nodiscard]] bool may_be_named(int rank, Finding finding) const {
    if (harm >= Harm::ProxyBefore) return harm != Harm::InsideANode && rank == runner(victim_);
    const auto is_an_end = [&](const Edge& edge) {
      return is_cut(edge) && (runner(edge.from) == rank || edge.to == rank);
    };
    return std::ranges::any_of(edges_, is_an_end) &&
           (finding == Finding::BrokenHops || node(rank) == node(victim_));
  }

  [[nodiscard]] bool was_cut(const Hop& hop) const {
    return std::ranges::any_of(edges_, [&](const Edge& edge) {
      return is_cut(edge) && GlobalRank{runner(edge.from)} == hop.from.label &&
             GlobalRank{edge.to} == hop.to.label;
    });
  }

  [[nodiscard]] std::string victims_host() const { return std::to_string(node(victim_)); }

  [[nodiscard]] std::vector<Snapshot> snapshots() const {
    std::vector<Snapshot> all;
    all.reserve(ranks);
    for (int rank = 0; rank < ranks; ++rank) all.push_back(snapshot_of(rank));
    for (const Edge& edge : edges_) {
      if (!crosses(edge)) continue;
      all[runner(edge.from)].traffic[0].ends.push_back(end_of(edge, true));
      all[edge.to].traffic[0].ends.push_back(end_of(edge, false));
    }
    for (Snapshot& snapshot : all) {
      std::vector<LinkEnd>& ends = snapshot.traffic[0].ends;
      const bool spins = std::ranges::any_of(ends, &LinkEnd::busy) && !has_stopped(snapshot.launcher_rank);
      for (LinkEnd& end : ends) end.proxy = spins ? Proxy::Runs : Proxy::Sleeps;
    }
    return all;
  }

 private:
  Dice dice_;
  const int per_node_ = dice_.one_of({1, 1, 2, 4, 8});
  const uint64_t steps_ = dice_.one_of({2, 6, 40});
  const Pattern pattern_ = dice_.one_of({Pattern::Ring, Pattern::Tree, Pattern::AllToAll});

 public:
  const int ranks = per_node_ * dice_.between(2, 64 / per_node_);
  const Harm harm = static_cast<Harm>(dice_.below(6));

 private:
  [[nodiscard]] int node(int rank) const { return rank / per_node_; }
  [[nodiscard]] bool crosses(const Edge& edge) const { return node(edge.from) != node(edge.to); }
  // A node's first rank may send for all.
  [[nodiscard]] int runner(int rank) const { return relays_ ? node(rank) * per_node_ : rank; }
  [[nodiscard]] bool has_stopped(int rank) const {
    return (harm == Harm::ProxyBefore || harm == Harm::ProxyDuring) && rank == runner(victim_);
  }

  [[nodiscard]] bool is_cut(const Edge& edge) const {
    if (!crosses(edge)) return false;
    if (harm == Harm::OneHop)
      return edge.from == hit_.from && edge.to == hit_.to && edge.channel <= hit_.channel;
    if (harm == Harm::AllHopsOfARank) return edge.from == victim_ || edge.to == victim_;
    return harm == Harm::AllHopsOfANode &&
           (node(edge.from) == node(victim_) || node(edge.to) == node(victim_));
  }

  size_t connect(int from, int to, uint32_t channel) {
    edges_.push_back({from, to, channel});
    return edges_.size() - 1;
  }

  void lay_out(uint32_t channel) {
    if (pattern_ == Pattern::Ring) {
      const size_t first = edges_.size();
      for (int rank = 0; rank < ranks; ++rank) edges_[connect(rank, (rank + 1) % ranks, channel)].made = 1;
      for (int rank = 0; rank < ranks; ++rank) {
        stages_.push_back({rank, {first + (rank + ranks - 1) % ranks}, {first + rank}, steps_ - 1});
        stages_.push_back({rank, {first + (rank + ranks - 1) % ranks}, {}, 1});
      }
    } else if (pattern_ == Pattern::Tree) {
      std::vector<Stage> up(ranks, {.left = steps_});
      std::vector<Stage> down = up;
      for (int rank = 1; rank < ranks; ++rank) {
        const int parent = (rank - 1) / 2;
        up[rank].rank = down[rank].rank = rank;
        up[rank].outputs = {up[parent].inputs.emplace_back(connect(rank, parent, channel))};
        down[rank].inputs = {
            (parent == 0 ? up : down)[parent].outputs.emplace_back(connect(parent, rank, channel))};
      }
      stages_.insert(stages_.end(), up.begin(), up.end());
      stages_.insert(stages_.end(), down.begin() + 1, down.end());
    } else if (channel == 0) {
      for (int pair = 0; pair < ranks * ranks; ++pair) {
        if (pair / ranks == pair % ranks) continue;
        const size_t edge = connect(pair / ranks, pair % ranks, channel);
        stages_.push_back({pair / ranks, {}, {edge}, steps_});
        stages_.push_back({pair % ranks, {edge}, {}, steps_});
      }
    }
  }

  bool carry(Edge& edge, bool harmed) const {
    const auto before = std::tuple(edge.seen, edge.posted, edge.received);
    const bool sender_runs = !harmed || !crosses(edge) || !has_stopped(runner(edge.from));
    const bool receiver_runs = !harmed || !crosses(edge) || !has_stopped(edge.to);
    if (sender_runs) edge.seen = edge.made;
    if (receiver_runs) edge.posted = std::min(steps_, edge.consumed + kWindow);
    if (receiver_runs && !(harmed && is_cut(edge))) edge.received = std::min(edge.seen, edge.posted);
    return before != std::tuple(edge.seen, edge.posted, edge.received);
  }

  // Returns whether anything moved.
  bool move(bool harmed) {
    bool moved = false;
    for (Edge& edge : edges_) moved = carry(edge, harmed) || moved;
    const auto has_input = [&](size_t edge) { return edges_[edge].received > edges_[edge].consumed; };
    const auto has_room = [&](size_t edge) { return edges_[edge].made < edges_[edge].consumed + kWindow; };
    for (size_t i = 0; i < stages_.size(); ++i) {
      Stage& stage = stages_[i];
      const bool is_early = pattern_ == Pattern::Ring && i % 2 == 1 && stages_[i - 1].left != 0;
      if (stage.left == 0 || is_early || (harmed && harm == Harm::InsideANode && stage.rank == victim_) ||
          !std::ranges::all_of(stage.inputs, has_input) || !std::ranges::all_of(stage.outputs, has_room))
        continue;
      for (const size_t edge : stage.inputs) ++edges_[edge].consumed;
      for (const size_t edge : stage.outputs) ++edges_[edge].made;
      --stage.left;
      moved = true;
    }
    return moved;
  }

  [[nodiscard]] LinkEnd end_of(const Edge& edge, bool sends) const {
    const bool was_told = harm != Harm::ProxyBefore || !has_stopped(sends ? runner(edge.from) : edge.to);
    return {.place = sends ? edge.from : edge.to,
            .peer = sends ? edge.to : edge.from,
            .channel = edge.channel,
            .sends = sends,
            .expected = kEarlier + (was_told ? steps_ : 0),
            .posted = sends ? 0 : kEarlier + edge.posted,
            .moved = kEarlier + (sends ? edge.seen : edge.received),
            .consumed = sends ? 0 : kEarlier + edge.consumed,
            .busy = was_told && (sends ? edge.seen : edge.consumed) < steps_};
  }

  [[nodiscard]] Snapshot snapshot_of(int rank) const {
    Snapshot snapshot{.instance = 100U + rank,
                      .host = std::to_string(node(rank)),
                      .launcher_rank = rank,
                      .timeout = 60s,
                      .clock = 1U + node(rank),
                      .pulse = 1h};
    snapshot.memberships = {{.id = 1, .size = ranks, .rank = rank, .device = 0, .state = MemberState::Ready}};
    const Arguments arguments{.count = 8, .call = Call::AllReduce};
    Checkpoint head{1};
    head.digest.add(1, signature(arguments));
    snapshot.channels = {
        {.issued = 1, .finished = is_stuck(rank) ? 0U : 1U, .quiet = 90s, .checkpoints = {head}}};
    if (is_stuck(rank)) {
      snapshot.pending = {{.id = 1,
                           .launch = 1,
                           .position = 1,
                           .arguments = arguments,
                           .gpu = GpuState::Reached,
                           .age = 90s,
                           .waited = 90s}};
    }
    snapshot.traffic = {{.communicator = 1, .place = rank, .hash = 7, .quiet = 80s}};
    return snapshot;
  }

  const bool relays_ = pattern_ == Pattern::AllToAll && dice_.percent(30);
  std::vector<Edge> edges_;
  std::vector<Stage> stages_;
  Edge hit_;
  int victim_ = 0;
};

Report judge_all(const std::vector<Snapshot>& snapshots) {
  std::vector<const Snapshot*> pointers;
  pointers.reserve(snapshots.size());
  for (const Snapshot& snapshot : snapshots) pointers.push_back(&snapshot);
  return analyze(pointers).at(0);
}

TEST(Links, NameWhatIsBrokenAndNoInnocentRank) {
  std::map<Finding, int> findings;
  int sinks = 0;
  for (uint64_t seed = 0; seed < 1500; ++seed) {
    SCOPED_TRACE(seed);
    const Fabric fabric(seed);
    const std::vector<Snapshot> snapshots = fabric.snapshots();
    if (std::ranges::all_of(snapshots, [](const Snapshot& one) { return one.pending.empty(); })) continue;
    const Report report = judge_all(snapshots);
    const Network& network = report.network;
    ASSERT_EQ(name(report.verdict), "transport");
    ASSERT_EQ(report.culprits.empty(), fabric.harm == Harm::InsideANode);
    ASSERT_EQ(network.finding == Finding::NoHop, fabric.harm == Harm::InsideANode);
    for (const GlobalRank rank : report.culprit_ranks())
      ASSERT_TRUE(fabric.may_be_named(static_cast<int>(rank), network.finding)) << static_cast<int>(rank);
    for (const Hop& hop : network.hops) ASSERT_TRUE(fabric.was_cut(hop));
    if (network.sink != nullptr) {
      ASSERT_EQ(network.sink->host, fabric.victims_host());
      ++sinks;
    }
    ++findings[network.finding];
  }
  for (const Finding finding :
       {Finding::ProxyStopped, Finding::BrokenHops, Finding::OneRank, Finding::OneNode, Finding::NoHop})
    EXPECT_GT(findings[finding], 50) << static_cast<int>(finding);
  EXPECT_GT(sinks, 50);
}

TEST(Links, NameNobodyWhereCountsAreLackingOrStillMove) {
  const std::function<void(Snapshot&)> spoilers[] = {
      [](Snapshot& snapshot) { snapshot.traffic.clear(); },
      [](Snapshot& snapshot) { snapshot.traffic[0].hash = 8; },
      [](Snapshot& snapshot) { snapshot.traffic[0].quiet = 10s; },
      [](Snapshot& snapshot) {
        for (LinkEnd& end : snapshot.traffic[0].ends) end.moved = end.sends ? 0 : 2 * kEarlier;
      },
  };
  for (uint64_t seed = 0; seed < 150; ++seed) {
    std::vector<Snapshot> snapshots = Fabric(seed).snapshots();
    spoilers[seed % 4](
        *std::ranges::find_if(snapshots, [](const Snapshot& one) { return !one.traffic[0].ends.empty(); }));
    const Report report = judge_all(snapshots);
    EXPECT_EQ(report.network.finding, Finding::Unseen) << seed;
    EXPECT_TRUE(report.culprits.empty()) << seed;
  }
}

// Rank 0 sends for itself and for rank 1, and rank 2 waits for both.
TEST(Links, ThatShareAConnectionAreBrokenOnlyIfNoneIsStarved) {
  uint64_t seed = 0;
  while (Fabric(seed).ranks < 3 || !Fabric(seed).is_stuck(0)) ++seed;
  std::vector<Snapshot> snapshots = Fabric(seed).snapshots();
  for (Snapshot& snapshot : snapshots) snapshot.traffic[0].ends.clear();
  for (const int32_t sender : {0, 1}) {
    snapshots[0].traffic[0].ends.push_back({sender, 2, 0, true, true, 1, 0, sender == 0 ? 1U : 0U});
    snapshots[2].traffic[0].ends.push_back({2, sender, 0, false, true, 1, 1, 0});
  }
  EXPECT_EQ(judge_all(snapshots).network.finding, Finding::Unseen);
  snapshots[0].traffic[0].ends[1].moved = 1;
  EXPECT_EQ(judge_all(snapshots).culprit_ranks(), (std::vector{GlobalRank{0}, GlobalRank{2}}));
}

TEST(Links, NameNoProxyWhoseWorkMayBeQueuedBehindAGraph) {
  uint64_t seed = 0;
  while (Fabric(seed).harm != Harm::ProxyBefore) ++seed;
  std::vector<Snapshot> snapshots = Fabric(seed).snapshots();
  ASSERT_EQ(judge_all(snapshots).network.finding, Finding::ProxyStopped);
  for (Snapshot& snapshot : snapshots) snapshot.memberships[0].captured = true;
  EXPECT_EQ(judge_all(snapshots).network.finding, Finding::Unseen);
}

TEST(Links, ThatEndAtRanksWithOneAdapterNameIt) {
  int named = 0;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    std::vector<Snapshot> snapshots = Fabric(seed).snapshots();
    const Finding finding = judge_all(snapshots).network.finding;
    for (Snapshot& snapshot : snapshots) snapshot.devices = {{.nic = "mlx5_0"}};
    EXPECT_EQ(judge_all(snapshots).network.finding, finding == Finding::OneNode ? Finding::OneNic : finding);
    named += finding == Finding::OneNode ? 1 : 0;
  }
  EXPECT_GT(named, 0);
}

}  // namespace
}  // namespace hangtrace::model::links
