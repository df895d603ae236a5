// What can be checked without running the job. Nothing is left behind.
// A failure is a Check. They block as the folders and the store do.
#pragma once

#include <vector>

#include "dump/settings.h"
#include "tools/inspector/verbs/doctor/check.h"

namespace hangtrace::inspector::doctor {

// The library, the settings, the driver, the links, the folders, the store and the hook.
std::vector<Check> check_setup(const Settings& settings);

// `interpreter` is a path, or a name in PATH.
Check check_python(const std::string& interpreter);

}  // namespace hangtrace::inspector::doctor
