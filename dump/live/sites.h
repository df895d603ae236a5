// Reads call sites out of a live file's arena.
// It takes no lock, and leaves out what is half-written or damaged.
#pragma once

#include "dump/format/snapshot.h"
#include "dump/live/layout.h"

namespace hangtrace::live {

// Fills the sites that the history, the shapes and the members refer to, and their modules.
void read_sites(const View& view, std::span<const Membership> members, Detail& detail);
// Sets the name and the site of the communicator in that slot.
void read_birth(const View& view, uint32_t slot, Membership& member);
// The key of a site's stack, or 0.
uint64_t read_site_key(const View& view, uint32_t id);

}  // namespace hangtrace::live
