// The launches that are pending in a job, and who has come to each of their operations.
#pragma once

#include <deque>
#include <ranges>
#include <set>
#include <unordered_map>

#include "dump/analysis/job.h"

namespace hangtrace {

// One rank's share of a call or a group.
struct Launch {
  uint32_t rank = 0;
  uint64_t order = 0;  // of issue in the process; 0 for a graph replay, which may precede anything
  std::vector<const Operation*> operations;
  Duration waited{};
  bool queued = false;   // a stream has not reached it
  bool in_call = false;  // the host is still inside NCCL
  bool on_host = false;  // it launches nothing
  bool teardown = false;
  bool outside = false;     // it is a wait in another library
  bool blind = false;       // it may well have finished
  bool in_stretch = false;  // its GPU may have stopped short of it
  bool stopped = false;     // by an abort or a failure
  bool failed = false;
  bool settled = false;  // it has waited for more than a moment of a running job
  bool overdue = false;
};

enum class Arrival : uint8_t {
  Unheard,
  Uncounted,
  NotCalled,
  Queued,      // called, and held up on the rank's own GPU
  Connecting,  // called, in a group that launches nothing until another peer has come
  Present,
  Unverified,  // called, with no marks to say more
  Finished,
};

struct Attendee {
  int32_t place = 0;
  const Job::Member* member = nullptr;
  Arrival arrival = Arrival::Unheard;
  std::optional<uint32_t> launch;  // the one it is in, or queued behind
  const Channel* channel = nullptr;
};

// One position of one channel, and the members that it needs.
struct Meeting {
  uint32_t communicator = 0;
  Flow flow = Flow::Collective;
  uint64_t position = 0;
  std::vector<Attendee> attendees;
  bool complete = true;        // all are present or past it
  bool lacks_call = false;     // a member is known not to have called it
  bool guessed = false;        // outside NCCL, for any of the attendees
  uint32_t number = 0;         // from 0, in the order in which meetings are first asked for
  std::set<uint32_t> held_by;  // the launches that are Connecting
};

// More places than this without a record are not listed one by one.
constexpr size_t kMaxUnheard = size_t{1} << 17;

class Launches {
 public:
  // `patience` stands in for the timeout if it is shorter.
  explicit Launches(const Job& job, Duration patience = Duration::max());

  [[nodiscard]] Duration patience(uint32_t rank) const {
    return std::min(patience_, job_.snapshot_of(rank).timeout);
  }

  [[nodiscard]] const Launch& operator[](uint32_t index) const { return launches_[index]; }
  [[nodiscard]] uint32_t size() const { return static_cast<uint32_t>(launches_.size()); }
  [[nodiscard]] auto of_rank(uint32_t rank) const { return std::views::iota(first_[rank], first_[rank + 1]); }

  // The reference stays valid, and is the same for every rank's operation at that position.
  const Meeting& meeting(const Launch& launch, const Operation& operation);
  // Whether a peer has yet to come to one of its operations.
  bool lacks_peer(const Launch& launch);
  // A launch without marks is known to wait only if a peer has not called.
  bool waits(const Launch& launch) {
    return !launch.blind || launch.in_call || launch.failed || lacks_peer(launch);
  }
  // A snapshot lists only a communicator's oldest launch. So where a group spans communicators, a part of it
  // may be queued unseen behind an earlier launch of the same rank.
  [[nodiscard]] bool may_hold_part_of(const Launch& earlier, const Launch& group) const;

 private:
  // Where a pending operation is.
  struct Slot {
    uint32_t channel = 0;
    uint32_t launch = 0;
    uint64_t position = 0;
  };

  // What a member must have called to come to a meeting.
  struct Need {
    uint64_t position = 0;
    // A call in a capture has no position. It is the channel's Nth capture, and `issued` positions precede
    // it.
    uint64_t capture = 0;
    uint64_t issued = 0;
    // In a mixed communicator positions say nothing, but it takes at least this many collectives that do not
    // expand.
    std::optional<uint64_t> plain;
  };

  [[nodiscard]] Need need_of(const Launch& launch, const Operation& operation) const;
  void add_rank(uint32_t rank);
  [[nodiscard]] std::optional<uint32_t> launch_at(uint32_t rank, uint32_t channel, uint64_t position) const;
  const Meeting& make_meeting(const Launch& launch, const Operation& operation);
  void narrow_stretches();
  void hold_back_connecting();
  // launches_outside.cc
  const Meeting& outside_meeting(const Launch& launch, const Operation& operation);
  void find_everyone();

  [[nodiscard]] Attendee attend(const Job::Member& member, Flow flow, int32_t peer, const Need& need) const;

  const Job& job_;
  Duration patience_;
  std::vector<Launch> launches_;
  std::vector<uint32_t> first_;       // by rank, into launches_
  std::vector<Slot> slots_;           // by rank, channel and position
  std::vector<uint32_t> first_slot_;  // by rank
  std::deque<Meeting> meetings_;
  std::unordered_map<uint64_t, const Meeting*> meeting_by_key_;
  std::vector<const Meeting*> meeting_of_;  // by process and pending operation; null until it is asked for
  std::vector<uint32_t> first_pending_;     // by process
  // Those that a wait outside NCCL may be for: one rank of each process, and the numbers that are not heard.
  std::vector<Job::Member> everyone_;
  std::vector<int32_t> unheard_;
};

}  // namespace hangtrace
