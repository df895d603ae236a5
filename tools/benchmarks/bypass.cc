// Preloaded before the library, this sends a framework's calls either through it or straight to NCCL, so
// that both can be timed in one process. Either way they pay for the same extra jump.
#include <dlfcn.h>

#include <array>
#include <string>

#include "shim/intercept/table.h"

namespace hangtrace::bench {
namespace {

bool traced = true;

std::array<void*, 2> find_both(const std::string& name) {
  return {dlsym(dlopen("libnccl.so.2", RTLD_LAZY | RTLD_NOLOAD), ("p" + name).c_str()),
          dlsym(RTLD_NEXT, name.c_str())};
}

}  // namespace

extern "C" void bypass_set_traced(bool value) { traced = value; }

#define HANGTRACE_FORWARD(name, parameters, arguments, request)         \
  extern "C" int name parameters {                                      \
    static const std::array<void*, 2> targets = find_both(#name);       \
    return reinterpret_cast<int(*) parameters>(targets[traced ? 1 : 0]) \
        arguments; /* NOLINT(*-parentheses) */                          \
  }
HANGTRACE_CALLS(HANGTRACE_FORWARD)

}  // namespace hangtrace::bench
