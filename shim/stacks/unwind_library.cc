#include "shim/stacks/unwind_library.h"

#include <dlfcn.h>

// libunwind's names are macros for symbols that carry the architecture.
#define QUOTE(text) #text
#define SYMBOL(name) QUOTE(name)

namespace hangtrace {
namespace {

template <class Function>
bool bind(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  return function != nullptr;
}

}  // namespace

std::optional<UnwindLibrary> load_unwind_library(const std::string& folder) {
  // Binding now keeps the loader out of later calls. The second file needs the first and has no search path.
  constexpr int kFlags = RTLD_NOW | RTLD_LOCAL;
  void* base = dlopen((folder + "libunwind.so.8").c_str(), kFlags);
  void* remote =
      base != nullptr ? dlopen((folder + "libunwind-" SYMBOL(UNW_TARGET) ".so.8").c_str(), kFlags) : nullptr;
  UnwindLibrary library;
  if (remote != nullptr && bind(remote, SYMBOL(unw_create_addr_space), library.create_space) &&
      bind(remote, SYMBOL(unw_destroy_addr_space), library.destroy_space) &&
      bind(remote, SYMBOL(unw_set_caching_policy), library.set_caching) &&
      bind(remote, SYMBOL(unw_init_remote), library.start) && bind(remote, SYMBOL(unw_step), library.step) &&
      bind(remote, SYMBOL(unw_get_reg), library.get_register) &&
      bind(remote, SYMBOL(UNW_OBJ(dwarf_search_unwind_table)), library.search_table))
    return library;
  if (remote != nullptr) dlclose(remote);
  if (base != nullptr) dlclose(base);
  dlerror();  // the job must not find this failure
  return std::nullopt;
}

}  // namespace hangtrace
