// Splits the events of any number of logs into the runs of a job.
#pragma once

#include "tools/inspector/printed/torch_lines.h"

namespace hangtrace::printed {

struct TimedEvent {
  const TorchEvent* event = nullptr;
  Duration time{};  // since 1970; for a line with none, that of the line before it
};

using Attempt = std::vector<TimedEvent>;

// Oldest first. The lines have no id of their run, so it goes by their times, and by who had ended. A split
// that is too eager loses ranks, which are then unheard, and blames none.
std::vector<Attempt> split_into_attempts(std::span<const std::deque<TorchEvent>> logs, Duration now);

}  // namespace hangtrace::printed
