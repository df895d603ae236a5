// One job's snapshots, cross-referenced: who the ranks are, which communicators they share, who is left.
#pragma once

#include <span>
#include <unordered_set>
#include <vector>

#include "dump/analysis/report.h"

namespace hangtrace {

class Job {
 public:
  // Orders a process's channels by membership, flow and peer.
  struct ChannelEntry {
    uint64_t key = 0;
    uint32_t index = 0;
  };

  struct Process {
    const Snapshot* snapshot = nullptr;
    Presence presence = Presence::Running;
    Duration since{};
    bool died_by_itself = false;  // of a memory fault, or of a kill that was meant for it alone
    uint32_t first_rank = 0;      // its ranks are adjacent in Job::ranks
    uint32_t rank_count = 0;
    std::span<uint32_t> rank_of;          // by membership
    std::span<uint32_t> communicator_of;  // by membership
    std::span<ChannelEntry> channels;
  };

  // A process's work on one GPU.
  struct Rank {
    uint32_t process = 0;
    int32_t device = -1;
    GlobalRank label = GlobalRank::Unnamed;
    bool faulted = false;
  };

  struct Member {
    int32_t place = 0;  // its rank in the communicator
    uint32_t rank = 0;
    uint32_t membership = 0;
  };

  struct Communicator {
    uint64_t id = 0;
    int32_t size = 0;
    std::vector<Member> members;  // those heard from, by place
    // Members use both explicit sends or receives and collectives that expand into them, so these may have
    // paired.
    bool may_be_mixed = false;
    bool mixed = false;  // the counts show that they have, so positions do not correspond

    [[nodiscard]] const Member* at(int32_t place) const;
  };

  // One snapshot per process. Where some were saved for a report, the job is judged as of those.
  Job(std::span<const Snapshot* const> snapshots, uint32_t round);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  [[nodiscard]] const Process& process_of(uint32_t rank) const { return processes[ranks[rank].process]; }
  [[nodiscard]] const Snapshot& snapshot_of(uint32_t rank) const { return *process_of(rank).snapshot; }
  [[nodiscard]] const Membership& membership(const Member& member) const {
    return snapshot_of(member.rank).memberships[member.membership];
  }
  [[nodiscard]] RankInfo info(uint32_t rank) const;
  [[nodiscard]] bool faulted(uint32_t rank) const { return ranks[rank].faulted; }
  // The index of the member's channel, if it has used it.
  [[nodiscard]] std::optional<uint32_t> channel(const Member& member, Flow flow, int32_t peer) const;
  // Who is meant to take each of `places` in a communicator that is being created, where that is certain.
  [[nodiscard]] std::vector<GlobalRank> expected_at(const Communicator& communicator,
                                                    std::span<const int32_t> places) const;
  [[nodiscard]] std::optional<uint32_t> rank_labelled(GlobalRank label) const;
  // Of the mixed communicators, as their members know them.
  [[nodiscard]] std::unordered_set<uint64_t> mixed_ids() const;

  std::vector<Process> processes;
  std::vector<Rank> ranks;
  std::vector<Communicator> communicators;
  std::vector<uint32_t> by_label;
  size_t ranks_expected = 0;
  bool ended = true;  // no process is left

 private:
  void find_ranks(uint32_t index);
  void link_communicators(std::span<const Snapshot* const> snapshots);
  void label_ranks();
  void find_mixing();
  void judge_presence(std::span<const Snapshot* const> snapshots, uint32_t round);
  [[nodiscard]] std::pair<const Communicator*, const Membership*> parent_of(
      const Communicator& communicator) const;

  // What the processes' spans point into.
  std::vector<uint32_t> by_membership_;
  std::vector<ChannelEntry> channel_entries_;
};

}  // namespace hangtrace
