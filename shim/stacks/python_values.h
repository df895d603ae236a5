// The few values that are read out of a Python program. Like frames they are read without the GIL, and any
// address may be stale or wrong.
#pragma once

#include <span>
#include <string_view>

#include "shim/stacks/python_frames.h"

namespace hangtrace::python {

// Its type is empty if that is no exception.
Exception read_exception(const Interpreter& python, uintptr_t address);

// Whether a variable of that name counts steps, iterations, epochs or batches, and does not say how many
// there are.
bool names_a_counter(std::string_view name);

// Gives each thread that has Python frames its exception, and each of those that drives its variables.
void add_values(std::span<Thread> threads);

// The innermost string of that name among the calling thread's frames whose file is in that folder.
std::string text_in_calling_frames(std::string_view variable, std::string_view folder);

}  // namespace hangtrace::python
