// The dlsym behind this library's own. These may run before anything is initialised, even inside malloc.
#pragma once

#ifdef __clang__
#define HANGTRACE_EARLY \
  __attribute__((no_sanitize("address", "undefined"), disable_sanitizer_instrumentation))
#else
#define HANGTRACE_EARLY __attribute__((no_sanitize("address", "thread", "undefined")))
#endif

namespace hangtrace {

// What follows `prefix` in `text`. Null if that is null, or does not begin so.
HANGTRACE_EARLY inline const char* after(const char* text, const char* prefix) noexcept {
  while (text != nullptr && *prefix != 0 && *text == *prefix) {
    ++text;
    ++prefix;
  }
  return *prefix == 0 ? text : nullptr;
}

using Dlsym = void* (*)(void*, const char*);

// The C library's.
Dlsym real_dlsym() noexcept;
// What the job would have called without this library: that, or the one of a library preloaded later.
Dlsym next_dlsym() noexcept;

}  // namespace hangtrace
