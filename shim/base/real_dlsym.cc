#include "shim/base/real_dlsym.h"

#include <dlfcn.h>

namespace hangtrace {
namespace {

// The one that every glibc of the architecture has.
#if defined(__aarch64__)
constexpr const char* kDlsymVersion = "GLIBC_2.17";
#else
constexpr const char* kDlsymVersion = "GLIBC_2.2.5";
#endif

void* system_function = nullptr;
void* next_function = nullptr;

}  // namespace

HANGTRACE_EARLY Dlsym real_dlsym() noexcept {
  void* function = __atomic_load_n(&system_function, __ATOMIC_RELAXED);
  if (function == nullptr) {
    function = dlvsym(RTLD_NEXT, "dlsym", kDlsymVersion);
    __atomic_store_n(&system_function, function, __ATOMIC_RELAXED);
  }
  return reinterpret_cast<Dlsym>(function);
}

HANGTRACE_EARLY Dlsym next_dlsym() noexcept {
  void* function = __atomic_load_n(&next_function, __ATOMIC_RELAXED);
  if (function == nullptr) {
    function = real_dlsym()(RTLD_NEXT, "dlsym");
    __atomic_store_n(&next_function, function, __ATOMIC_RELAXED);
  }
  return reinterpret_cast<Dlsym>(function);
}

}  // namespace hangtrace
