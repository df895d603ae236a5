#include "tools/inspector/input/elfutils.h"

#include <dlfcn.h>

#include <optional>

namespace hangtrace::inspector {

const Elfutils* elfutils() {
  static const auto loaded = []() -> std::optional<Elfutils> {
    void* library = dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL);
    Elfutils calls;
    const auto bind = [&]<class Function>(Function& function, const char* name) {
      function = library != nullptr ? reinterpret_cast<Function>(dlsym(library, name)) : nullptr;
      if (function == nullptr) library = nullptr;
    };
#define HANGTRACE_BIND(name) bind(calls.name, #name);
    HANGTRACE_ELFUTILS_CALLS(HANGTRACE_BIND)
#undef HANGTRACE_BIND
    return library != nullptr ? std::optional(calls) : std::nullopt;
  }();
  return loaded ? &*loaded : nullptr;
}

}  // namespace hangtrace::inspector
