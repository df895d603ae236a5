// The dlsym behind this library's own. These may run before anything is initialised, even inside malloc.
#pragma once

#ifdef __clang__
#define HANGTRACE_EARLY \
  __attribute__((no_sanitize("address", "undefined"), disable_sanitizer_instrumentation))
#else
#define HANGTRACE_EARLY __attribute__((no_sanitize("address", "thread", "undefined")))
#endif

namespace hangtrace {

using Dlsym = void* (*)(void*, const char*);

// The C library's.
Dlsym real_dlsym() noexcept;
// What the job would have called without this library: that, or the one of a library preloaded later.
Dlsym next_dlsym() noexcept;

}  // namespace hangtrace
