#include "device/driver.h"

#include <dlfcn.h>

namespace hangtrace::device {

std::string Driver::load() {
  void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  const char* lacking = library == nullptr ? "libcuda.so.1" : nullptr;
#define HANGTRACE_LOAD(name, symbol, ...)                                                                    \
  if (lacking == nullptr && ((name) = reinterpret_cast<decltype(name)>(dlsym(library, #symbol))) == nullptr) \
    lacking = #symbol;
  HANGTRACE_DRIVER_CALLS(HANGTRACE_LOAD)
  HANGTRACE_GRAPH_CALLS(HANGTRACE_LOAD)
#undef HANGTRACE_LOAD
  if (lacking == nullptr) return {};
  dlerror();
  return lacking;
}

std::string Driver::describe(CUresult result) const {
  const char* name = nullptr;
  return error_name(result, &name) == CUDA_SUCCESS ? name : "CUDA error " + std::to_string(result);
}

}  // namespace hangtrace::device
