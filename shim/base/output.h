// The job's standard error.
#pragma once

#include <string_view>

#include "dump/base/clock.h"

namespace hangtrace {

// One write, so that other output does not cut into it. Raises no SIGPIPE.
void print(std::string_view text) noexcept;
void warn(std::string_view text) noexcept;

// Standard error may be what hung: a full pipe, or a file on a stalled server. After this call, the calling
// thread's text is written by another thread, and it waits only briefly for that. Its signals must be
// blocked.
void never_block_on_output() noexcept;
// Waits until such text has been written, or until `deadline`.
void finish_output(Clock::time_point deadline) noexcept;

}  // namespace hangtrace
