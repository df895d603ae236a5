// Reads call sites out of a live file's arena.
// It takes no lock, and leaves out what is half-written or damaged.
#pragma once

#include "dump/format/snapshot.h"
#include "dump/live/layout.h"

namespace hangtrace::live {

// Fills the sites that the history and the shapes refer to, and their modules.
void read_sites(const View& view, Detail& detail);

}  // namespace hangtrace::live
