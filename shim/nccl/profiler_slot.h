// Offers this library as NCCL's profiler plugin, unless the user has one. Safe from any thread; these wait
// for the loader's lock, and leave errno alone.
#pragma once

#include "shim/base/real_dlsym.h"

namespace hangtrace::nccl {

// Only NCCL reads its configuration files, so that tells it from the job even where it is linked statically.
void note_reader_of_configuration(const void* caller) noexcept;

// What getenv gives `caller` for NCCL_PROFILER_PLUGIN, which is really `value`. NCCL asks once it has put
// those files into the environment and loaded the net plugin.
char* name_of_profiler(char* value, const void* caller) noexcept;

// For dlsym: null unless it is asked for this library's plugin. That is no export, since it would take the
// place of the user's own symbol.
Dlsym route_to_profiler(void* handle, const char* name) noexcept;

}  // namespace hangtrace::nccl
