#include "shim/base/loaded.h"

#include <dlfcn.h>

#include <string>
#include <vector>

#include "shim/base/real_dlsym.h"

namespace hangtrace {
namespace {

// Whether calling it would come back here: it is our wrapper, or that of an interposer preloaded before us.
bool leads_back(const void* function) {
  const link_map* other = object_of(function);
  for (const link_map* object = object_of(reinterpret_cast<const void*>(&leads_back)); object != nullptr;
       object = object->l_prev) {
    if (object == other) return true;
  }
  return false;
}

bool is_wrapped(const char* name) {
  const auto* const here = reinterpret_cast<const void*>(&leads_back);
  void* own = dlopen(path_of(here), RTLD_LAZY | RTLD_NOLOAD);
  if (own == nullptr) return true;
  const void* function = real_dlsym()(own, name);
  dlclose(own);
  return function != nullptr;
}

}  // namespace

const link_map* object_of(const void* address) noexcept {
  Dl_info info{};
  void* object = nullptr;
  return dladdr1(address, &info, &object, RTLD_DL_LINKMAP) != 0 ? static_cast<link_map*>(object) : nullptr;
}

const char* path_of(const void* address) noexcept {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info.dli_fname : nullptr;
}

void* look_in(const char* path, const char* name) noexcept {
  void* library = path != nullptr ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (library == nullptr) return nullptr;
  void* function = real_dlsym()(library, name);
  dlclose(library);
  return function != nullptr && leads_back(function) && is_wrapped(name) ? nullptr : function;
}

void* look_everywhere(const char* name) noexcept try {
  std::vector<std::string> paths;
  const auto collect = [](dl_phdr_info* info, size_t /*size*/, void* data) noexcept {
    try {
      if (*info->dlpi_name != 0) static_cast<std::vector<std::string>*>(data)->emplace_back(info->dlpi_name);
      return 0;
    } catch (const std::bad_alloc&) {
      return 1;
    }
  };
  dl_iterate_phdr(collect, &paths);
  for (const std::string& path : paths) {
    if (void* function = look_in(path.c_str(), name)) return function;
  }
  return nullptr;
} catch (const std::bad_alloc&) {
  return nullptr;
}

void* resolve_globally(const char* name) noexcept {
  void* function = real_dlsym()(RTLD_NEXT, name);
  dlerror();
  return function;
}

void* resolve(const char* name, uintptr_t caller) noexcept {
  // RTLD_NEXT misses a library that came in under an RTLD_LOCAL one, as they do in Python.
  void* function = resolve_globally(name);
  if (function == nullptr) function = look_in(path_of(reinterpret_cast<void*>(caller)), name);
  if (function == nullptr) function = look_everywhere(name);
  dlerror();
  return function;
}

void keep_loaded(void* function) noexcept {
  const char* path = path_of(function);
  if (void* library = path != nullptr ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) : nullptr)
    dlclose(library);
  dlerror();
}

}  // namespace hangtrace
