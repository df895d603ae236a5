// Finds the real functions behind wrappers. Safe from any thread; each waits for the loader's lock, and none
// loads anything.
#pragma once

#include <link.h>

#include <cstdint>

namespace hangtrace {

const link_map* object_of(const void* address) noexcept;
const char* path_of(const void* address) noexcept;

// In a loaded library and those that it needs.
void* look_in(const char* path, const char* name) noexcept;
void* look_everywhere(const char* name) noexcept;

// What a linked caller would have reached without this library, or null.
void* resolve(const char* name, uintptr_t caller) noexcept;
// The same, if it is the same for every caller.
void* resolve_globally(const char* name) noexcept;
// A wrapper keeps a function's address, so its library has to outlast a dlclose.
void keep_loaded(void* function) noexcept;

}  // namespace hangtrace
