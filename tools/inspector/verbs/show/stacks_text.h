// One rank's stacks, for people to read.
#pragma once

#include "tools/inspector/history/timeline.h"
#include "tools/inspector/terminal/terminal.h"

namespace hangtrace::inspector::history {

// The call that is stuck, the threads that drive the job, and a line for each other thread; with `in_full`,
// every frame of every thread.
std::string rank_stacks_text(const Timeline& timeline, bool in_full, const Paint& paint);

}  // namespace hangtrace::inspector::history
