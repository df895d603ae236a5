// libunwind's remote interface. It is loaded privately and never linked, because it also defines _Unwind_*,
// and would take those over from the job's own runtime.
#pragma once

#include <libunwind.h>

#include <optional>
#include <string>

namespace hangtrace {

struct UnwindLibrary {
  decltype(&unw_create_addr_space) create_space = nullptr;
  decltype(&unw_destroy_addr_space) destroy_space = nullptr;
  decltype(&unw_set_caching_policy) set_caching = nullptr;
  decltype(&unw_init_remote) start = nullptr;
  decltype(&unw_step) step = nullptr;
  decltype(&unw_get_reg) get_register = nullptr;
  int (*search_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t*, unw_proc_info_t*, int, void*) = nullptr;
};

// Loads it for good from `folder`, which ends in a slash, or from the system if that is empty. Asks the
// loader. Loading opens no descriptor, but libunwind 1.6 opens one close-on-exec pipe when it first unwinds.
std::optional<UnwindLibrary> load_unwind_library(const std::string& folder);

}  // namespace hangtrace
