// Tells the user's frames from those of libraries.
#pragma once

#include <string_view>

#include "dump/format/snapshot.h"

namespace hangtrace {

std::string_view base_name(std::string_view path);

// Outside the standard library, installed packages, generated code and the system's libraries.
bool is_users(const Detail& detail, const Frame& frame);

// The innermost frame that is the user's, or else the innermost. Null if the stack is empty.
const Frame* users_frame(const Detail& detail, const Stack& stack);

// PyTorch runs a GPU's backward pass on a thread of its own, while the thread that asked for it waits in one
// of these frames.
bool is_autograd_thread(std::string_view name);
bool waits_for_backward(const Frame& frame);

}  // namespace hangtrace
