// What one rank's Flight Recorder dump says, before it is compared with any other.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dump/format/snapshot.h"

namespace hangtrace::flight_recorder {

constexpr size_t kMaxFileSize = size_t{64} << 20;
constexpr int32_t kMaxRanks = 1 << 20;
constexpr size_t kMaxGroups = 4096;

// Equal ones, in many dumps, can be one object: `key` is a hash of the content.
template <class Content>
struct Shared {
  uint64_t key = 0;
  std::shared_ptr<const Content> content;
};

// A process group's counters. Collectives and point-to-point calls overwrite each other's numbers here.
struct Status {
  int64_t enqueued = -1;
  int64_t completed = -1;
};

struct Group {
  std::string name;
  bool gloo = false;
  bool is_default = false;
  Shared<std::vector<int32_t>> ranks;  // global, by place; null if the dump does not list them
  std::optional<Status> status;        // known only for a group that has entries
  std::string description;             // if the user gave one
};

enum class State : uint8_t { Scheduled, Started, Completed };

struct Entry {
  uint64_t record = 0;
  uint64_t collectives = 0;  // how many the group had counted, with this one
  uint64_t transfers = 0;    // the same for sends and receives, of which a batch counts once
  Arguments arguments;
  // By the rank's own clock, since 1970.
  Duration created{};
  Duration seen{};  // when it was seen to complete, or else to start; 0 if it was not
  Duration gpu_time{};
  uint32_t group = 0;
  uint32_t site = 0;  // 1 + an index into Trace::sites, or 0
  State state = State::Scheduled;
  bool p2p = false;
  bool closes = false;  // it ends a coalesced group and has the state of all of it
  bool timed = false;   // it has a start event, and that has fired
  bool retired = false;
  bool timed_out = false;
};

struct Trace {
  uint32_t nccl_version = 0;
  std::vector<Group> groups;
  std::vector<Entry> entries;  // oldest first
  std::vector<Shared<Stack>> sites;
  // Of the groups that have been used but have no entry left. The dump does not say which is whose.
  std::vector<Status> evicted;
  bool has_status = false;
};

// Whether a file that begins so is a pickle, or JSON with Flight Recorder's keys.
bool is_trace(std::string_view start) noexcept;

// Throws FormatError if no dump of this many bytes is read.
void check_size(uint64_t size);

// A pure function of a file's bytes. Throws FormatError.
Trace parse_trace(std::string_view bytes);

}  // namespace hangtrace::flight_recorder
