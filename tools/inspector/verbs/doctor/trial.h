// Runs a command under the library, and says what was seen of it.
#pragma once

#include <span>
#include <vector>

#include "dump/settings.h"
#include "tools/inspector/verbs/doctor/check.h"

namespace hangtrace::inspector::doctor {

// Its dumps go to a new folder, which is kept only if they show a fault. `command` ends in a null, and its
// standard output goes to the descriptor `output`. Changes this process's environment.
std::vector<Check> try_command(std::span<char* const> command, const Settings& settings, int output);

}  // namespace hangtrace::inspector::doctor
