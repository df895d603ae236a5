// Where in the program a call was made, or a thread is.
#pragma once

#include <string>

#include "dump/format/frames.h"

namespace hangtrace {

// Demangled, without the parameters and template arguments that would fill the screen.
std::string short_name(const std::string& function);

// "train.py:212 in step", or as much of that as is known.
std::string frame_text(const Detail& detail, const Frame& frame);

// What libraries were doing for the user's frame: "barrier", or "FSDP's unshard, in backward". It may be
// empty.
std::string library_text(const Detail& detail, const Stack& stack);

// The user's frame, and that in parentheses. Empty if the stack is.
std::string place_text(const Detail& detail, const Stack& stack);

// Likewise of a call site; empty if the snapshot does not have it.
std::string site_text(const Snapshot& snapshot, uint32_t site);

// "OutOfMemoryError at train.py:80 in step".
std::string exception_text(const Exception& exception);

}  // namespace hangtrace
