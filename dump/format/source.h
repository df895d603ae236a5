// Where a snapshot comes from, and what that source can know. Code that depends on the evidence asks what is
// known, so that a new source is a row here and one in dump/report/sources.cc.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

namespace hangtrace {

// One bit each, as a dump has a field for each of the first three. The highest that is set counts.
enum class Source : uint8_t { Library = 0, LogLine = 1, FlightRecorder = 2, TorchLog = 4, Ras = 8 };

// The defaults are what the library knows. What a source lacks is unknown, never absent.
struct Knowledge {
  bool process = true;   // its host and pid, and the thread and stream of each call
  bool settings = true;  // NCCL's variables
  bool stacks = true;    // of its threads
  bool liveness =
      true;  // every running rank keeps leaving snapshots, so a missing or old one means something
  bool all_state = true;     // every communicator, channel and checkpoint
  bool history = true;       // earlier operations
  bool ages = true;          // how long an operation has waited; otherwise only a lower bound
  bool creation = true;      // waits to create a communicator
  bool arguments = true;     // all of each call, so that a digest is the sum over the history
  bool gpu_progress = true;  // from marks; otherwise only whether an operation has finished, which is certain
  bool all_waits =
      true;  // otherwise a rank that seems idle may be waiting, and a job that seems well may be stuck
};

inline constexpr Knowledge kOnlyPositions{false, false, false, false, false, false,
                                          false, false, false, false, false};

inline constexpr Knowledge kKnowledge[] = {
    {},
    {.settings = false, .stacks = false, .liveness = false, .all_state = false, .history = false},
    {.process = false,
     .settings = false,
     .stacks = false,
     .ages = false,
     .creation = false,
     .arguments = false,
     .gpu_progress = false},
    kOnlyPositions,
    kOnlyPositions,
};

// Its row in a table of sources.
constexpr size_t row_of(Source source) noexcept { return std::bit_width(static_cast<uint8_t>(source)); }

}  // namespace hangtrace
