// What one process knew at one moment. Dumps hold snapshots, and the analysis reads nothing else.
// The numbers of the enumerations are part of the dump format.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "dump/format/call.h"
#include "dump/format/hardware.h"
#include "dump/format/hash.h"
#include "dump/format/operation_list.h"
#include "dump/format/source.h"

namespace hangtrace {

enum class Marks : uint8_t { Auto = 0, All = 1, Off = 2, Light = 3 };

struct Device {
  int32_t ordinal = 0;
  std::string uuid;
  std::string fault;  // the name of the CUDA error that killed the context
  std::string nic;    // the InfiniBand adapter that is nearest to it, if one is
};

enum class MemberState : uint8_t { Creating = 0, Ready = 1, Failed = 2, Destroyed = 3, Aborted = 4 };

// This process's place in one communicator. Until it has one that is ready, its launcher's job counts too.
struct Membership {
  uint64_t id = 0;
  uint64_t parent = 0;  // if not 0, id is combine(parent, salt)
  uint64_t salt = 0;
  uint64_t alias = 0;  // the id under which the new members of a grown communicator know it
  int32_t size = 0;
  int32_t rank = 0;
  int32_t device = -1;  // -1 until it is known
  MemberState state = MemberState::Creating;
  Call origin = Call::Unknown;
  uint8_t error = 0;       // the last asynchronous error, an ncclResult_t
  bool reused_id = false;  // NCCL_COMM_ID was set, so other runs have the same id
  bool captured = false;
  bool uncounted = false;         // positions are not known: a table was full, or replays cannot be counted
  uint32_t grouped = 0;           // calls inside a group that has not ended
  uint32_t thread = 0;            // the last to use it
  std::vector<int32_t> excluded;  // the parent's ranks that a shrink left out
  std::string name;               // as the job calls it, if that is known
  uint32_t site = 0;              // the Site::id of the call that made it

  [[nodiscard]] bool is_launch() const noexcept { return origin == Call::Launcher; }
};

// Whether a process with these has no communicator that is ready yet, and is known by its launcher's job.
inline bool is_starting(std::span<const Membership> members) noexcept {
  return !members.empty() && members.back().is_launch();
}

// The one that links a process to its job: the launcher's, or the first of the largest. Null if there is
// none.
inline const Membership* anchor_of(std::span<const Membership> members) noexcept {
  if (members.empty()) return nullptr;
  return is_starting(members) ? &members.back() : &*std::ranges::max_element(members, {}, &Membership::size);
}

// A call outside NCCL has no recorded site. Its site is this plus its thread's id, and means that thread's
// stack.
constexpr uint32_t kThreadSites = 1U << 31;

struct Checkpoint {
  uint64_t position = 0;
  Digest digest;
};

struct Channel {
  uint32_t membership = 0;  // an index into Snapshot::memberships
  Flow flow = Flow::Collective;
  int32_t peer = 0;
  uint64_t issued = 0;     // the last position taken
  uint64_t finished = 0;   // no position up to this one is known to be unfinished
  Duration quiet{};        // since it last changed
  bool blind = false;      // the GPU's progress is not known
  bool replayed = false;   // the GPU gives out the positions, so one not reached is one not issued
  bool unordered = false;  // only Digest::plain means anything
  std::vector<Checkpoint> checkpoints;  // ascending
  uint64_t captures = 0;                // calls made while a graph was captured
  uint64_t expanded = 0;                // calls that the library turns into sends and receives
};

// What a process saw of another.
struct Sighting {
  uint64_t instance = 0;
  bool gone = false;  // otherwise its heartbeat stopped
  Duration since{};
  Duration pulse{};  // the last that was heard of it, on its own clock
  // Its heartbeat is too old to go by, but it may well run: operations that need it have finished since, or
  // the witness cannot be sure of seeing new ones.
  bool outdated = false;
};

// The last collective that a process finished on a communicator, if all members finish it together. That
// moment is common to them, whatever their clocks say.
struct LastMeeting {
  uint64_t communicator = 0;
  uint64_t position = 0;
  Duration ago{};
};

// The longest wait at one call site from which the process has come back. Short ones are not kept.
struct UsualWait {
  uint64_t origin = 0;  // as in an Operation
  Duration longest{};
};

// The last stuck operation that a process aborted or that failed. It has not waited if there was none.
struct GivenUp {
  Call call = Call::Unknown;
  uint64_t position = 0;
  Duration waited{};
};

// Whether the count of such kills in a process's cgroup went up as it was killed.
enum class OutOfMemory : uint8_t { Unknown = 0, No = 1, Yes = 2 };

// What the threads that drive the job were doing, where stacks were taken.
enum class Activity : uint8_t {
  Unknown = 0,
  Blocked = 1,  // all asleep, and none inside CUDA or NCCL
  Busy = 2,     // some ran, and none was inside CUDA or NCCL
  InCuda = 3,
  Opaque = 4,  // one was running, and where could not be seen
};

struct Module {
  std::string path;
  std::string build_id;  // hexadecimal
};

struct Frame {
  uint32_t module = 0;  // native frames: 1 + an index into Detail::modules, or 0
  uint64_t offset = 0;  // an address inside the call instruction, as the module's file numbers it
  std::string function;
  std::string file;
  uint32_t line = 0;

  friend bool operator==(const Frame&, const Frame&) = default;
};

// One that Python is handling. Its message is not kept.
struct Exception {
  std::string type;  // empty if there is none
  Frame raised;      // the user's innermost frame in its traceback
};

// Innermost first.
struct Stack {
  std::vector<Frame> native;
  std::vector<Frame> python;
  Exception exception;
};

// Equal in two processes when they are at the same lines of the same program; 0 for an empty stack.
inline uint64_t key_of(const Stack& stack) noexcept {
  uint64_t key = 0;
  for (const Frame& frame : stack.python)
    key = combine(combine(key, hash_bytes(frame.function.data(), frame.function.size())), frame.line);
  // An interpreter's native frames change as it warms up, so they count only where there are no others.
  if (key != 0) return key;
  for (const Frame& frame : stack.native) key = combine(key, frame.module != 0 ? frame.offset : 0);
  return key;
}

struct Site {
  uint32_t id = 0;
  Stack stack;
};

// A step, iteration, epoch or batch, as the user's program counts them.
struct Variable {
  std::string name;
  uint32_t value = 0;
};

struct Thread {
  uint32_t id = 0;
  std::string name;
  std::string state;        // as in /proc: R, S, D and so on
  std::string system_call;  // the one it sleeps in
  uint32_t cpu_percent = 0;
  bool ran = false;     // at all, while it was sampled
  bool drives = false;  // the main thread, or one that has called NCCL
  Stack stack;
  Call waits_in = Call::Unknown;    // the library, if it waits for other ranks outside NCCL
  bool child = false;               // it is the main thread of a descendant process
  std::vector<Variable> variables;  // outermost first
};

// A distinct combination of channel, arguments and call site. Shapes outlive the ring.
struct Shape {
  uint32_t channel = 0;
  Arguments arguments;
  uint32_t site = 0;
  uint64_t first = 0;  // the position of its first use, or 0 if that was a capture
  bool captured = false;
};

// The bulky part of a snapshot. Heartbeats have none, and a reader may leave it on disk.
struct Detail {
  OperationList history;  // oldest first, with the pending operations
  std::vector<Shape> shapes;
  std::vector<Site> sites;  // ascending by id
  std::vector<Module> modules;
  std::vector<Thread> threads;
  std::vector<std::string> settings;  // NCCL_NAME=value
  std::string command;
  Duration threads_age{};  // where they are from an earlier snapshot
};

struct Snapshot {
  uint64_t instance = 0;  // random; tells this process from all others
  std::string host;
  uint32_t pid = 0;
  std::string job_name;  // as its launcher has it; it labels a job and never decides who is in one
  uint32_t restart = 0;  // how often the launcher has started the job before
  uint64_t home = 0;     // its first communicator, under which the store keeps its dumps
  int32_t launcher_rank = -1;
  int32_t launcher_size = 0;
  uint32_t nccl_version = 0;
  uint32_t driver_version = 0;
  Duration timeout{};
  Marks marks = Marks::Auto;

  uint64_t clock = 0;  // `started` and `pulse` compare only between snapshots that agree on this
  Duration started{};
  Duration pulse{};         // the last sign of life, which all ages count back from
  Duration died{};          // when a neighbour was told of its death, if one was
  Duration started_wall{};  // since 1970; it orders jobs, and never ranks

  uint32_t round = 0;  // not 0 in a dump that was saved for a report
  bool kept = false;   // in a dump that holds stacks from outside a report
  uint64_t asked = 0;  // the request of `hangtrace dump` that it answers
  bool exited = false;
  int32_t exit_status = 0;  // also that of an _exit, if a neighbour saw it
  uint32_t signal = 0;      // that killed it, likewise
  OutOfMemory out_of_memory = OutOfMemory::Unknown;
  bool terminated = false;  // by HANGTRACE_ON_HANG=abort, so the status is not its own
  bool gone = false;        // set by a reader that found the process vanished
  bool partial = false;     // channels or pending operations were left out
  bool lost = false;        // unfinished operations have no record
  bool cut_off = false;     // its heartbeats were not reaching the exchange
  uint32_t limits = 0;      // a bit for each Limit that it has hit
  Source source = Source::Library;
  Activity activity = Activity::Unknown;

  std::vector<Device> devices;
  std::vector<Membership> memberships;  // in order of creation
  std::vector<Channel> channels;
  // Per communicator, the oldest launch that has not finished, and every host wait. NCCL runs a
  // communicator's launches in order, so the later ones are only queued.
  std::vector<Operation> pending;
  std::vector<Sighting> sightings;
  std::vector<LastMeeting> last_meetings;  // only of a process that has ended
  std::vector<UsualWait> usual_waits;
  GivenUp given_up;
  std::vector<int32_t> free_threads;  // that drive, and were lately seen to wait for neither a GPU nor a peer
  std::string device_type;            // as Paddle names it; empty for a GPU
  Counting counting = Counting::Unknown;
  std::vector<Traffic> traffic;  // these three are in no heartbeat
  std::vector<Symptom> symptoms;
  std::string gpu_core;  // the name of the file that it leaves if it is ended as a culprit
  std::shared_ptr<Detail> detail;

  [[nodiscard]] const Membership& membership_of(const Operation& operation) const {
    return memberships[channels[operation.channel].membership];
  }
  [[nodiscard]] Duration pulse_wall() const noexcept { return started_wall + (pulse - started); }
  [[nodiscard]] const Knowledge& knows() const noexcept { return kKnowledge[row_of(source)]; }

  // Of a pending operation. With no marks, one that has returned may well have finished.
  [[nodiscard]] bool is_unfinished(const Operation& operation) const noexcept {
    return operation.gpu != GpuState::Unknown || operation.host == HostState::Entered ||
           !knows().gpu_progress;
  }
  [[nodiscard]] bool is_wait(const Operation& operation) const noexcept {
    return is_unfinished(operation) && !operation.stopped();
  }
  // Null if there is none.
  [[nodiscard]] const Operation* longest_wait() const noexcept {
    const Operation* longest = nullptr;
    for (const Operation& operation : pending) {
      if (is_wait(operation) && (longest == nullptr || operation.waited > longest->waited))
        longest = &operation;
    }
    return longest;
  }
  // Since its last call or the last progress of its GPUs. Giving up is neither.
  [[nodiscard]] Duration still_for() const noexcept {
    Duration still = pulse - started;
    for (const Channel& channel : channels) {
      if (channel.flow != Flow::Teardown) still = std::min(still, channel.quiet);
    }
    for (const Operation& operation : pending) {
      if (is_wait(operation) && channels[operation.channel].flow != Flow::Teardown)
        still = std::min(still, operation.waited);
    }
    return still;
  }
  [[nodiscard]] const Membership* anchor() const noexcept { return anchor_of(memberships); }
  [[nodiscard]] bool is_starting() const noexcept { return hangtrace::is_starting(memberships); }
};

// What one file holds: the snapshot of its author, and then those of the neighbours that it speaks for.
struct Dump {
  std::vector<Snapshot> snapshots;
  uint64_t beat = 0;         // counts its author's heartbeats that have arrived; 0 if it is not one
  uint32_t round_heard = 0;  // the last request for dumps that its author knew of

  static Dump of(Snapshot snapshot) {
    Dump dump;
    dump.snapshots.push_back(std::move(snapshot));
    return dump;
  }
  [[nodiscard]] const Snapshot& author() const { return snapshots.front(); }
};

}  // namespace hangtrace
