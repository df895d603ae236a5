// Dumps and live files on this machine's file systems.
#pragma once

#include <memory>
#include <vector>

#include "tools/inspector/input/origin.h"

namespace hangtrace::inspector {

// A file or a stream, or the files in a folder and those below it. Adds "PATH: why" to `skipped` for each
// folder that it does not enter. Throws Refusal if the path cannot be opened.
std::unique_ptr<Origin> find_files(const std::string& path, std::vector<std::string>& skipped);

// The live files that these snapshots' processes, and others in their communicators, hold or have left on
// this machine.
std::unique_ptr<Origin> find_live_files(std::span<const Snapshot* const> snapshots);

}  // namespace hangtrace::inspector
