// The snapshots of a hung job of any size, without running one. Each step of the job is a forward pass
// through tensor and pipeline groups, an AllReduce in each data group, and one over all ranks.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "dump/analysis/report.h"

namespace hangtrace::synthetic {

enum class Fault : uint8_t {
  // One rank stops before its tensor group's work, and the waits spread through every kind of group.
  Missing,
  Dead,
  Unresponsive,
  DeviceStall,
  // These make as much of the job take part as can.
  Mismatch,   // one rank has another count in the AllReduce over all
  Discord,    // every rank has a count of its own
  Deadlock,   // all ranks form a ring, and each receives before it sends
  Transport,  // all are in the AllReduce, and one has another NCCL_* setting
  Unmarked,   // with no GPU marks, one rank does not call the AllReduce
  Outage,     // the odd ranks have vanished
  NoShow,     // the odd ranks never call CommInitRank, and so have no record
  Teardown,   // the odd ranks do not call CommDestroy
  None,
};

// In the order of Fault.
constexpr std::array<std::string_view, 13> kFaultNames{
    "missing",   "dead",     "unresponsive", "device-stall", "mismatch", "discord", "deadlock",
    "transport", "unmarked", "outage",       "no-show",      "teardown", "none"};

// The first node starts at kStart, since 1970, and the dumps are saved kRunningFor later.
constexpr Duration kStart = std::chrono::seconds(1'750'000'000);
constexpr Duration kRunningFor = std::chrono::hours(48);
constexpr Duration kStuckFor = std::chrono::seconds(62);  // by then
constexpr Duration kTimeout = std::chrono::seconds(60);
constexpr int32_t kRanksPerNode = 8;

struct Plan {
  int32_t ranks = 2;  // at least 2
  uint64_t seed = 0;  // decides the culprit, the step and every id
  Fault fault = Fault::Missing;
  std::string name = "synthetic";
  uint32_t restart = 0;
};

// Equal plans give equal snapshots. Any thread may ask for them.
class Job {
 public:
  explicit Job(const Plan& plan);

  // What a rank publishes, `later` after the job saved its dumps. Its `home` is the communicator of all
  // ranks. With `sightings`, the reporter has noted whom it has lost.
  [[nodiscard]] Snapshot heartbeat(int32_t rank, Duration later = {}, bool sightings = true) const;
  // What it saved for the first report, with history, call sites and stacks.
  [[nodiscard]] Snapshot saved(int32_t rank, Duration later = {}, bool sightings = true) const;
  [[nodiscard]] bool has_record(int32_t rank) const;

  // What the analysis has to find.
  [[nodiscard]] Verdict verdict() const;
  [[nodiscard]] std::vector<GlobalRank> culprits() const;

 private:
  class Writer;

  // A step's operations, in order. The last three follow the final step, and only under some faults.
  enum Phase : uint8_t {
    Receive,
    Gather,
    Scatter,
    Send,
    Gradients,
    Loss,
    RingReceive,
    RingSend,
    Destroy,
    Done
  };
  // The kinds of communicator, in order of creation.
  enum Group : uint8_t { World, Tensor, Pipeline, Data };

  [[nodiscard]] bool is_planted(int32_t rank) const;
  [[nodiscard]] int32_t place(int32_t rank, Group group) const;
  [[nodiscard]] int32_t first_member(int32_t rank, Group group) const;
  void meet(int32_t first, Group group, Phase phase);
  void spread_waits();

  Plan plan_;
  int32_t culprit_;
  uint64_t steps_;                              // the job hangs in the last
  std::array<int32_t, 4> size_{}, stride_{};    // by group
  std::array<std::vector<Digest>, 4> digests_;  // by group and position
  std::vector<Phase> stop_;                     // by rank, the first phase that it does not finish
};

}  // namespace hangtrace::synthetic
