// Wraps getenv, so that NCCL alone is told of this library's profiler plugin. A variable in the environment
// would hide the one in nccl.conf, outrank a script's own default, and reach the job's children.
//
// It may run before anything is initialised, even inside malloc.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>

#include "shim/nccl/profiler_slot.h"

namespace hangtrace {
namespace {

HANGTRACE_EARLY bool is_named(const char* text, const char* name) noexcept {
  const char* rest = after(text, name);
  return rest != nullptr && *rest == 0;
}

// A lookup by the loader may allocate, and an allocator that is starting may ask for its variables.
HANGTRACE_EARLY char* search_environment(const char* name) noexcept {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const char* rest = after(*entry, name);
    if (rest != nullptr && *rest == '=') return const_cast<char*>(rest + 1);
  }
  return nullptr;
}

using Getenv = char* (*)(const char*) noexcept;
constinit Getenv next_getenv = search_environment;

[[gnu::constructor]] void find_next_getenv() {
  if (void* next = real_dlsym()(RTLD_NEXT, "getenv"))
    __atomic_store_n(&next_getenv, reinterpret_cast<Getenv>(next), __ATOMIC_RELAXED);
}

}  // namespace
}  // namespace hangtrace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's is reserved.
extern "C" [[gnu::visibility("default")]] HANGTRACE_EARLY char* getenv(const char* name) noexcept {
  using namespace hangtrace;
  char* value = __atomic_load_n(&next_getenv, __ATOMIC_RELAXED)(name);
  if (is_named(name, "NCCL_CONF_FILE")) nccl::note_reader_of_configuration(__builtin_return_address(0));
  return is_named(name, "NCCL_PROFILER_PLUGIN") ? nccl::name_of_profiler(value, __builtin_return_address(0))
                                                : value;
}
