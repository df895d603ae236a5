// Step three: what the stuck launches wait for, followed across communicators, streams and groups.
#pragma once

#include <span>

#include "dump/analysis/launches.h"

namespace hangtrace {

// The nodes are launches rather than ranks: work can only be held up by what its rank issued before it, and
// a graph of ranks would see cycles that are not there. Meetings are nodes so that N ranks need N edges.
class WaitGraph {
 public:
  enum class Kind : uint8_t {
    Launch,
    Host,      // a rank that has not made a call; it waits for whatever the rank has pending
    Absence,   // a meeting; it waits for those that have not come
    Together,  // a meeting that all have come to; it waits for the rest of their groups
    End,
  };

  // An edge that is assumed rather than known. In a cycle, the node it leaves from is the real end.
  enum class Doubt : uint8_t {
    None,
    HostIsFree,  // the rank's threads are not waiting for its GPU
    Borrowed,    // from another rank that the same thread drives
    Leaving,     // a teardown, which waits for peers that in turn still need it
  };

  struct Node {
    Kind kind = Kind::End;
    std::optional<uint32_t> rank;
    uint32_t launch = 0;
    const Meeting* meeting = nullptr;
    Cause cause = Cause::NotCalled;          // of an End, or of a Together if nothing else holds it up
    GlobalRank label = GlobalRank::Unnamed;  // of an End that has no rank
    Doubt doubt = Doubt::None;
    bool provisional = false;
    uint32_t thread =
        0;  // of a Host, that is to make the call, if some of the rank's waits do not hold that up
    bool started = false;  // a Launch whose kernel runs, as far as can be seen
    std::vector<uint32_t> edges;
  };

  // The first nodes are the roots, in the order given.
  WaitGraph(const Job& job, Launches& launches, std::span<const uint32_t> roots);

  std::vector<Node> nodes;

 private:
  using Edges = std::vector<uint32_t>;

  uint32_t intern(uint64_t key, const Node& node);
  uint32_t intern(std::vector<uint32_t>& table, uint32_t index, const Node& node);
  uint32_t launch_node(uint32_t launch);
  uint32_t host_node(uint32_t rank);
  uint32_t host_node(const Job::Member& member);
  uint32_t meeting_node(Kind kind, const Meeting& meeting);
  uint32_t end_node(Cause cause, std::optional<uint32_t> rank, bool provisional = false);

  void expand_launch(Node& node);
  void expand_reached(Node& node);
  void expand_queued(Node& node);
  void expand_teardown(Node& node);
  void expand_host(Node& node);
  void expand_absence(Node& node);
  void expand_together(Node& node);
  uint32_t absent_from_creation(GlobalRank label);

  [[nodiscard]] std::optional<Cause> casualty(uint32_t rank) const;
  [[nodiscard]] std::optional<Cause> casualty(const Job::Member& member) const;
  bool is_overtaken(uint32_t rank);
  bool waits_for_a_quiet_rank(const Launch& launch);
  Edges earlier_gpu_work(const Launch& launch, uint32_t rank);

  const Job& job_;
  Launches& launches_;
  // By the number of a launch, rank or meeting: 1 + its node, or 0.
  std::vector<uint32_t> launch_nodes_, host_nodes_, absence_nodes_, together_nodes_;
  std::unordered_map<uint64_t, uint32_t> end_nodes_;
  std::unordered_map<const Meeting*, bool> quiet_;
  std::unordered_map<const Meeting*, uint64_t>
      passed_to_;  // the position that half of its members have finished
};

}  // namespace hangtrace
