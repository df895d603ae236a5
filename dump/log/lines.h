// What a rank says of itself when it cannot be compared with the others: words for people, and then a code
// for the analysis. A line stands until the process prints another.
// These only make the text, on any thread.
#pragma once

#include <string>
#include <string_view>

#include "dump/format/snapshot.h"

namespace hangtrace {

constexpr std::string_view kLineOpening = "hangtrace: ";
constexpr std::string_view kStuck = "stuck: ";
constexpr std::string_view kIdle = "idle: ";
constexpr std::string_view kResumed = "resumed: ";

// Slurm splits longer lines. A process that drives several GPUs gets twice as much.
constexpr size_t kMaxLineSize = 1000;

// `wait` is one of the snapshot's pending operations. A process that is `busy` with other calls vouches only
// for that wait.
std::string stuck_line(const Snapshot& snapshot, const Operation& wait, bool busy = false);
std::string idle_line(const Snapshot& snapshot, Duration idle_for);
// Takes back the process's earlier lines.
std::string resumed_line(const Snapshot& snapshot);

// "(n042, pid 5521)", as it stands in the words of a line.
std::string process_text(const Snapshot& snapshot);

}  // namespace hangtrace
