#include "shim/nccl/symbols.h"

#include <dlfcn.h>

#include <cstring>

#include "shim/base/output.h"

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
