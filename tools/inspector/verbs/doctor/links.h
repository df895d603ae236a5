// Whether a job that is started here would have its links counted.
#pragma once

#include "dump/settings.h"
#include "tools/inspector/verbs/doctor/check.h"

namespace hangtrace::inspector::doctor {

// It loads the plugins that NCCL would.
Check check_links(const Settings& settings);

}  // namespace hangtrace::inspector::doctor
