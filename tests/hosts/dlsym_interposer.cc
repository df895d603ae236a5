// Another tool that wraps dlsym, as those do that share a GPU between containers.
#include <dlfcn.h>

#include <cstdio>
#include <cstring>

void* dlsym(void* handle, const char* name) noexcept {
  if (std::strcmp(name, "ncclGetUniqueId") == 0) std::puts("the other tool saw a lookup");
  void* real = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
  if (real == nullptr) real = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17");
  return reinterpret_cast<decltype(&dlsym)>(real)(handle, name);
}
