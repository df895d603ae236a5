// Wraps MPI's blocking calls, only to announce that a thread is in one.
#pragma once

#include "shim/base/real_dlsym.h"

namespace hangtrace::mpi {

// The dlsym that should answer for a name that starts with "MPI_". A job that probes for MPI must not find
// the wrappers in its place.
Dlsym route(void* handle, const char* name) noexcept;

}  // namespace hangtrace::mpi
