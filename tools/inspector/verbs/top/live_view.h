// The view that fills a terminal.
#pragma once

#include "tools/inspector/input/findings.h"

namespace hangtrace::inspector::top {

// Until the user quits, which ends the process: a look may be blocked for good. The last board stays up,
// under a warning, while the paths cannot be read.
[[noreturn]] void run_live_view(const Selection& selection, Duration interval);

}  // namespace hangtrace::inspector::top
