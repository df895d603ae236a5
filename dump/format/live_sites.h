// Reads call sites out of a live file's arena.
#pragma once

#include "dump/format/layout.h"
#include "dump/format/snapshot.h"

namespace hangtrace::live {

// Fills the sites that the history and the shapes refer to, and their modules.
void read_sites(const View& view, Detail& detail);

}  // namespace hangtrace::live
