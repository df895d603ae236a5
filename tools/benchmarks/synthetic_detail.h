// The call sites, stacks and settings of a synthetic rank, shaped like those of a PyTorch job.
#pragma once

#include "dump/format/snapshot.h"

namespace hangtrace::synthetic {

// Where the main thread is.
enum class Doing : uint8_t { Loading, Synchronizing };

// Adds a site for each operation of the history, and the threads, modules and settings.
void add_program(Detail& detail, uint32_t pid, Doing doing);

}  // namespace hangtrace::synthetic
