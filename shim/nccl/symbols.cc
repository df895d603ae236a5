#include "shim/nccl/symbols.h"

#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <string>
#include <vector>

#include "shim/base/output.h"
#include "shim/base/real_dlsym.h"

namespace hangtrace::nccl {
namespace {

constexpr const char* kNames[] = {
#define HANGTRACE_NAME(name, ...) #name,
    HANGTRACE_CALLS(HANGTRACE_NAME)
#undef HANGTRACE_NAME
};

// Every NCCL has it and nothing here wraps it, so its address tells copies apart.
constexpr const char* kLandmark = "ncclCommCount";

std::atomic<void*> traced_landmark{nullptr};

const link_map* object_of(const void* address) {
  Dl_info info{};
  void* object = nullptr;
  return dladdr1(address, &info, &object, RTLD_DL_LINKMAP) != 0 ? static_cast<link_map*>(object) : nullptr;
}

// It is the same under whatever link or copy the job has loaded.
std::string_view soname_of(const link_map& object) {
  uintptr_t names = 0;
  std::optional<size_t> offset;
  for (const ElfW(Dyn)* entry = object.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_STRTAB) names = entry->d_un.d_ptr;
    if (entry->d_tag == DT_SONAME) offset = entry->d_un.d_val;
  }
  if (names == 0 || !offset) return {};
  // The loader relocates this address only where the section is writable.
  return reinterpret_cast<const char*>((names < object.l_addr ? object.l_addr + names : names) + *offset);
}

// Whether calling it would come back here: it is our wrapper, or that of an interposer preloaded before us.
bool leads_back(const void* function) {
  const link_map* other = object_of(function);
  for (const link_map* object = object_of(reinterpret_cast<const void*>(&leads_back)); object != nullptr;
       object = object->l_prev) {
    if (object == other) return true;
  }
  return false;
}

// Looks in a loaded library and those that it needs.
void* look_in(const char* path, const char* name, int flags = 0) {
  void* library = path != nullptr ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD | flags) : nullptr;
  if (library == nullptr) return nullptr;
  void* function = real_dlsym()(library, name);
  dlclose(library);
  return function != nullptr && symbol_named(name) && leads_back(function) ? nullptr : function;
}

const char* path_of(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info.dli_fname : nullptr;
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

// An interposer need not link NCCL, and is then taken to lead to the traced copy.
void* landmark_of(void* function) {
  void* landmark = look_in(path_of(function), kLandmark);
  if (landmark == nullptr) landmark = traced_landmark;
  return landmark != nullptr ? landmark : look_everywhere(kLandmark);
}

}  // namespace

constinit std::atomic<void*> real_functions[2][kSymbols]{};

const char* name_of(Symbol symbol) noexcept { return kNames[static_cast<size_t>(symbol)]; }

std::optional<Symbol> symbol_named(const char* name) noexcept {
  for (size_t index = 0; index < kSymbols; ++index) {
    if (std::strcmp(name, kNames[index]) == 0) return static_cast<Symbol>(index);
  }
  return std::nullopt;
}

void* resolve_globally(Symbol symbol) noexcept {
  void* function = real_dlsym()(RTLD_NEXT, name_of(symbol));
  dlerror();
  return function;
}

void keep_loaded(void* function) noexcept {
  look_in(path_of(function), kLandmark, RTLD_NODELETE);
  dlerror();
}

void* resolve(Symbol symbol, uintptr_t caller) noexcept {
  // RTLD_NEXT misses an NCCL that came in under an RTLD_LOCAL library, as it does in Python.
  void* function = resolve_globally(symbol);
  if (function == nullptr) function = look_in(path_of(reinterpret_cast<void*>(caller)), name_of(symbol));
  if (function == nullptr) function = look_everywhere(name_of(symbol));
  dlerror();
  return function;
}

bool may_trace(void* function) noexcept {
  void* landmark = landmark_of(function);
  void* traced = nullptr;
  const bool is_traced = landmark != nullptr &&
                         (traced_landmark.compare_exchange_strong(traced, landmark) || traced == landmark);
  dlerror();
  static std::atomic<bool> warned{false};
  if (!is_traced && !warned.exchange(true)) warn("a second copy of NCCL is loaded; only the first is traced");
  return is_traced;
}

std::string_view traced_soname() noexcept {
  const link_map* object = object_of(traced_landmark);
  return object != nullptr ? soname_of(*object) : std::string_view();
}

void* find_in_traced_copy(const char* name) noexcept {
  void* function = look_in(path_of(traced_landmark), name);
  dlerror();
  return function;
}

}  // namespace hangtrace::nccl
