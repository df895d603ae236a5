#include "shim/paddle/lookups.h"

#include <dlfcn.h>

#include <array>
#include <cstring>

#include "dump/format/frames.h"
#include "shim/base/keep_errno.h"
#include "shim/base/loaded.h"
#include "shim/paddle/plugin.h"
#include "shim/runtime/runtime.h"

namespace hangtrace::paddle {
namespace {

constexpr size_t kMaxPlugins = 8;

constinit std::atomic<void*> real_inits[kMaxPlugins]{};

template <size_t Slot>
void init_plugin(Parameters* parameters) {
  void* real = real_inits[Slot];
  reinterpret_cast<void (*)(Parameters*)>(real)(parameters);
  const KeepErrno keep;
  if (take_plugin(*parameters)) keep_loaded(real);
}

constexpr auto kInits = []<size_t... Slot>(std::index_sequence<Slot...>) {
  return std::array{&init_plugin<Slot>...};
}(std::make_index_sequence<kMaxPlugins>());

bool is_paddle(const void* caller) {
  const char* path = path_of(caller);
  const std::string_view name = base_name(path != nullptr ? path : "");
  return name.starts_with("libphi") || name.starts_with("libpaddle");
}

void* look_up_init(void* handle, const char* name) {
  void* found = next_dlsym()(handle, name);
  const KeepErrno keep;
  if (found == nullptr || !is_paddle(__builtin_return_address(0)) || !is_enabled()) return found;
  for (size_t slot = 0; slot < kMaxPlugins; ++slot) {
    void* known = nullptr;
    if (real_inits[slot].compare_exchange_strong(known, found) || known == found)
      return reinterpret_cast<void*>(kInits[slot]);
  }
  return found;
}

}  // namespace

Dlsym route(void* handle, const char* name) noexcept {
  const bool names_a_library = handle != RTLD_DEFAULT && handle != RTLD_NEXT;
  return names_a_library && std::strcmp(name, "InitPlugin") == 0 ? look_up_init : next_dlsym();
}

}  // namespace hangtrace::paddle
