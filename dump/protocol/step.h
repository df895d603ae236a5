// What goes into one step of the protocol, and what comes out. Processes go by their instances.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dump/analysis/report.h"
#include "dump/format/codec.h"
#include "dump/protocol/countdown.h"
#include "dump/protocol/notice.h"

namespace hangtrace {

// A process of this job that shares this one's /dev/shm, clock and exchange.
struct Neighbour {
  Seniority seniority;
  Time pulse{};
  bool ended = false;
  std::optional<Time> died;  // if it ended without an exit
  bool witnessed = false;    // this process was the first to know of that
  uint64_t news = 0;         // grows with each event that peers should hear of soon
  uint32_t saved_round = 0;
  uint64_t kept = 0;        // how often it has taken its stacks outside a round
  uint64_t answered = 0;    // the last request of `hangtrace dump` that it took them for
  Time tried = kLongAgo;    // when it last went to the exchange as a spokesman
  Time arrived = kLongAgo;  // and when a heartbeat of its own last got there

  [[nodiscard]] uint64_t instance() const noexcept { return seniority.instance; }
};

// What a spokesman passes on to each process of its node.
struct Relay {
  Time arrived = kLongAgo;  // when the process was last in a heartbeat that reached the exchange
  Time heard = kLongAgo;    // when a reporter was last seen to have the job's trouble in hand
  bool half_blind = false;
  uint32_t round = 0;  // for which it should save its dump
  uint64_t alarm = 0;
  std::optional<AbortOrder> abort;
  std::optional<Duration> lag;   // of the exchange, for whoever takes over
  uint64_t asked = 0;            // the last request of `hangtrace dump`
  std::vector<uint64_t> blamed;  // as in the Episode
};

// A dump to put in the exchange.
struct Publish {
  std::vector<uint64_t> neighbours;
  std::vector<Sighting> sightings;
  Time sighted{};
  uint32_t round = 0;  // if not 0, it holds what the processes saved for that
  uint64_t beat = 0;
  uint32_t round_heard = 0;
  bool history = false;  // of its author
  bool stacks = false;   // of each process that stands as it did when it took them
  bool kept = false;     // it is for those stacks
  bool cut_off = false;
};

// Take this process's stacks, and keep its dump.
struct Save {
  uint32_t round = 0;
  uint64_t asked = 0;
  bool hasty = false;  // it may be killed at any moment
};

// Steps go on meanwhile, or a death would be told too late. One step follows the end, and hears of it.
enum class Saving : uint8_t {
  No,
  UnderWay,
  Shared,    // the dump is where the spokesman finds it
  Unshared,  // only the process itself has it
};

struct Note {
  std::string name;
  std::string bytes;
};

struct Search {
  std::vector<uint64_t> homes;
  std::vector<uint64_t> communicators;  // whose members may have other homes
};

// Work that may block. It is done in this order.
struct Errands {
  std::optional<Publish> heartbeat;
  std::string replaced;  // the name of one of the notes, to read before it is written
  std::vector<Note> notes;
  std::vector<uint64_t> salvage;  // dead neighbours, whose last dumps are written for them
  std::optional<Publish> saved;
  std::optional<Publish> kept;
  std::vector<std::string> withdraw;  // dumps of this process's
  std::vector<uint64_t> links;        // communicators that are to lead to this process's home
  std::string notice;                 // the names of notes to read, and of one to claim
  std::string alarm;
  std::string ask;
  std::string claim;
  std::optional<Search> search;
  std::vector<std::string> dumps;
  Want want = Want::State;
  bool gather = false;  // read the snapshots of the node, as a heartbeat does too

  [[nodiscard]] bool empty() const noexcept {
    return !heartbeat && notes.empty() && salvage.empty() && !saved && !kept && withdraw.empty() &&
           ask.empty() && links.empty() && notice.empty() && alarm.empty() && claim.empty() && !search &&
           dumps.empty() && !gather;
  }
};

// Of the last step's errands. What was not asked for, or could not be had, is empty.
struct Results {
  size_t calls = 0;     // to the exchange, roughly
  bool failed = false;  // some call of the exchange did
  std::optional<bool> heartbeat_arrived;
  std::optional<bool> saved_arrived;
  std::optional<std::string> notice;  // with no bytes if there is no such note
  std::optional<std::string> replaced;
  std::optional<std::string> alarm;
  std::optional<std::string> ask;
  std::optional<bool> claimed;
  std::optional<std::vector<std::string>> names;
  std::vector<std::optional<Dump>> dumps;
  std::vector<Snapshot> gathered;  // this process's first
};

struct Input {
  Time now{};
  Neighbour self;
  std::optional<Membership> anchor;
  uint64_t home = 0;
  std::string dump_name;  // this process's
  uint64_t last_call = 0;
  uint64_t standstills = 0;    // how often it has waited, or done nothing, for long enough to take its stacks
  Saving saving = Saving::No;  // never UnderWay once it is exiting
  std::vector<Neighbour> neighbours;
  Relay relay;
  Countdown countdown{Duration{}};
  bool may_abort = false;   // the user wants it, and no hook is at work
  bool aborts_any = false;  // also where no call of NCCL's is overdue
  bool flush = false;       // the last communicator is gone, and the process may end without a word
  bool exiting = false;
  Results results;
};

struct Output {
  Errands errands;  // if there are any, the next step follows them at once
  Time wake = kNever;
  bool done = false;         // with exiting
  std::optional<Save> save;  // it begins after the errands

  // For the node.
  std::optional<Relay> relay;
  bool ring = false;  // the neighbours should take a step now
  bool speaks = false;
  std::optional<AbortOrder> abort;

  // For the user. The report is valid until the next step.
  const Report* report = nullptr;
  bool routine = false;  // the job has recovered from the like before
  std::vector<std::string> lines;

  void wake_by(Time time) noexcept { wake = std::min(wake, time); }
};

}  // namespace hangtrace
