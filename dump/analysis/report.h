// What the analysis finds about one job. A report points into the snapshots that it was made from.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dump/format/snapshot.h"

namespace hangtrace {

// In order of precedence.
enum class Verdict : uint8_t {
  Mismatch,
  Dead,
  Unresponsive,
  Deadlock,
  Missing,
  DeviceStall,
  Unknown,
  Transport,
  Healthy,
};

constexpr std::string_view name(Verdict verdict) noexcept {
  constexpr std::string_view kNames[] = {"mismatch",     "dead",    "unresponsive", "deadlock", "missing",
                                         "device-stall", "unknown", "transport",    "healthy"};
  return kNames[static_cast<size_t>(verdict)];
}

enum class Presence : uint8_t { Running, Exited, Gone, Silent };

constexpr std::string_view name(Presence presence) noexcept {
  constexpr std::string_view kNames[] = {"alive", "exited", "gone", "unresponsive"};
  return kNames[static_cast<size_t>(presence)];
}

// The number that users know a rank by. A rank in a communicator is a plain int32_t.
enum class GlobalRank : int32_t { Unnamed = -1 };

struct RankInfo {
  GlobalRank label = GlobalRank::Unnamed;
  const Snapshot* snapshot = nullptr;  // null for a rank that left no record
  int32_t device = -1;
  Presence presence = Presence::Running;
  Duration since{};  // how long it has been gone, silent or exited

  [[nodiscard]] bool crashed() const noexcept {
    return presence == Presence::Gone ||
           (presence == Presence::Exited && snapshot->exit_status != 0 && !snapshot->terminated);
  }
  // Null if it is not known.
  [[nodiscard]] const Device* gpu() const noexcept;
  [[nodiscard]] std::string_view nic() const noexcept {
    return gpu() != nullptr ? gpu()->nic : std::string_view();
  }
};

struct RankOperation {
  RankInfo rank;
  Operation operation;
};

// Why the wait graph ends where it does.
enum class Cause : uint8_t {
  NotCalled,
  NeverJoined,  // it has no record of a communicator that is being created
  Exited,
  Left,  // it destroyed or aborted the communicator, or is doing so
  Late,  // it made the call after the others had given up
  Gone,
  Silent,
  GpuBehind,
  GpuFault,
  Overtaken,  // its group has finished collectives that, by its own account, it has not
  Cycle,
  OppositeOrder,  // of communicators in a group that NCCL launches in turn
  Disagrees,
  NoProgress,  // every rank is in the operation
  StoppedProxy,
  BrokenLink,
  // The rest decide nothing.
  Unheard,
  Uncounted,
  InsideNccl,
  Graphs,  // a teardown, which waits until the graphs that use the communicator are destroyed
  Unmarked,
  Stretch,  // a GPU is in one, and may as well be stuck between its operations as in one
  StillMoving,
  NoMajority,
  OrderDiffers,  // of communicators, which may or may not be why they are stuck
  Victim,        // a rank has failed, but perhaps because of one that has not been heard since
  Stale,         // the job is not known to have ended, and its heartbeats stopped long ago
  Outrun,        // the last heartbeat of a rank that is waited for may be older than the wait
  Terminated,    // hangtrace ended the job, and the dumps do not show the wait that it was ended for
  NoWaitSeen,    // by a source that does not see them all
  Outnumbered,   // nor does this one, and more ranks seem to be late than are seen to wait
};

struct Culprit {
  RankInfo rank;
  Cause cause = Cause::NotCalled;
};

// One step of a chain or cycle: `ranks` are in an operation that `absent` are not in.
struct Link {
  RankOperation example;
  std::vector<GlobalRank> ranks;
  std::vector<GlobalRank> absent;
  std::vector<int32_t> unheard;  // ranks in the communicator
  bool guessed = false;          // the library does not tell which of the absent it needs
};

// `ranks` have reached operations of two communicators in this order, and others have not.
struct Order {
  std::vector<GlobalRank> ranks;
  RankOperation first;
  RankOperation second;
};

// The ranks whose histories agree at the position of a mismatch.
struct Side {
  std::vector<GlobalRank> ranks;
  RankInfo example;
  uint32_t channel = 0;  // in the example's snapshot
  std::optional<Operation> operation;
  Digest digest;  // where the sides were found to differ, if digests showed that
};

struct Mismatch {
  uint64_t position = 0;  // of the sides' operations, if they are known
  // The first disagreement lies after `agreed` and at or before `differed`.
  uint64_t agreed = 0;
  uint64_t differed = 0;
  std::vector<Side> sides;                // largest first
  bool finished = false;                  // on every side, so the data is wrong
  std::vector<const Snapshot*> parallel;  // ranks in the same role elsewhere, which may break a tie
  // Calls of two threads of one rank on the communicator, one of them in dispute.
  std::optional<std::pair<RankOperation, Operation>> race;
};

// One history is another with a run of calls left out.
struct Omission {
  GlobalRank by = GlobalRank::Unnamed;
  RankOperation call;  // the first, as a rank that made it
  uint64_t count = 1;
  bool extra = false;    // `by` is not the rank that left them out, but the one that alone made them
  bool by_site = false;  // their call sites show it, and not only their arguments
};

// Why a wait is judged although the timeout has not passed.
enum class Early : uint8_t { No, Asked, Killed, GivenUp };

// The longest wait of a healthy job.
struct Lull {
  RankOperation wait;
  std::vector<GlobalRank> behind;  // as far as that is known
};

// The links from one rank to another that do not pass on what they are given.
struct Hop {
  RankInfo from;
  RankInfo to;
  std::vector<uint32_t> channels;
  uint64_t steps = 0;
};

struct Network {
  // Those that begin with One have found something that several broken hops, and all of them, end at.
  enum class Finding : uint8_t {
    Unseen,
    ProxyStopped,
    ProxyExited,
    BrokenHops,
    OneRank,
    OneNic,
    OneNode,
    NoHop
  };

  Finding finding = Finding::Unseen;
  std::vector<Hop> hops;
  const Snapshot* sink = nullptr;  // with NoHop, a process of the node that takes input and gives no output
};

// What a culprit's GPU was running as it was ended.
struct Kernel {
  GlobalRank rank = GlobalRank::Unnamed;
  std::string name;  // mangled
  std::array<uint32_t, 3> grid{};
  std::array<uint32_t, 3> block{};
  std::string core;  // the file that tells
};

struct Report {
  Verdict verdict = Verdict::Healthy;
  Cause cause = Cause::NoProgress;
  std::vector<Culprit> culprits;     // ascending
  std::vector<Culprit> others;       // ends of the wait graph that a graver verdict outranks
  std::vector<Link> chain;           // the last link is the nearest to the culprits
  std::vector<RankOperation> waits;  // what each waiting rank is in; the longest wait first
  std::vector<Order> orders;
  std::optional<Mismatch> mismatch;
  std::optional<Omission> omission;
  // Ranks differ in this communicator, and only their histories can tell a mismatch from two spellings of one
  // call.
  uint64_t unchecked = 0;
  std::vector<const Snapshot*> unchecked_sides;
  bool provisional = false;  // a later look may well say something else
  bool guessed = false;  // only waits outside NCCL lead to the culprits, and they may be for other ranks too
  Early early = Early::No;
  std::optional<Lull> lull;
  Network network;
  std::vector<Kernel> kernels;  // the inspector adds these

  uint64_t job = 0;             // stays the same while the job runs
  std::vector<RankInfo> ranks;  // those heard from, ascending
  size_t ranks_expected = 0;
  uint32_t round = 0;  // if not 0, the verdict rests on the dumps saved for this report
  bool ended = false;
  bool terminated = false;  // HANGTRACE_ON_HANG=abort ended some of its processes
  bool asked = false;
  std::vector<GlobalRank> unanswered;  // of the ranks that were asked for their dumps
  Duration stale_for{};                // with Cause::Stale
  // The last report, where the verdict no longer rests on it.
  std::optional<std::pair<Verdict, std::vector<GlobalRank>>> earlier;
  bool supersedes = false;  // that report's waits go on, but the blame has moved

  [[nodiscard]] std::vector<GlobalRank> culprit_ranks() const;

  // Whether some of the culprits may be innocent: dead ones on several nodes, of which one is likely to have
  // gone first, several that a wait outside NCCL may be for, or either end of a link.
  [[nodiscard]] bool is_undecided() const;
  // One for each process.
  [[nodiscard]] std::vector<const Snapshot*> snapshots() const;
  // Whether the source of any rank's snapshot knows that.
  [[nodiscard]] bool knows(bool Knowledge::* what) const;
  // The snapshots whose Detail would sharpen the report, if not all can be loaded.
  [[nodiscard]] std::vector<const Snapshot*> of_interest() const;
};

}  // namespace hangtrace
