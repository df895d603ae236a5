// Python frames, read out of the interpreter's memory without the GIL.
#pragma once

#include <map>
#include <vector>

#include "dump/format/snapshot.h"

namespace hangtrace::python {

// Looks for CPython 3.10 to 3.14 in this process. It asks the loader, so it is for the job's own threads.
// Until it has found one, everything below comes back empty.
void attach() noexcept;

// The frames of every Python thread, innermost first, by kernel thread id. Safe from any thread, whoever
// holds the GIL and whatever the interpreter is doing.
std::map<uint32_t, std::vector<Frame>> all_threads();

// Likewise, of one thread. In a process that is inspected, the interpreter's image has to be loaded `shift`
// higher.
std::vector<Frame> frames_of(uint32_t thread, uint64_t shift = 0);

// Of something in the interpreter's image, or 0.
uint64_t address() noexcept;

}  // namespace hangtrace::python
