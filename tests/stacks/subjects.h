// Functions for threads to be caught in. They are exported, so that the dynamic symbols name them.
#pragma once

#include <atomic>

extern "C" {

// Reads a byte through subject_with_alloca, subject_middle and subject_inner, which all keep a frame pointer.
long subject_outer(int descriptor);
// Reads a byte straight from a frame whose size the code does not tell.
long subject_with_alloca_on_top(int descriptor, int size);
// Reads a byte below a frame of many pages.
long subject_with_large_frame(int descriptor);
// Reads a byte from one case of a jump table if `choice` is 3.
long subject_with_switch(int descriptor, int choice);
long subject_recursive(int descriptor, int depth);
// Calls subject_spinning, which makes no system call until `stop` is set.
long subject_spinner(const std::atomic<bool>& stop);
}
