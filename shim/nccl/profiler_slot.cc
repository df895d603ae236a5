#include "shim/nccl/profiler_slot.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstring>
#include <vector>

#include "dump/profilers.h"
#include "shim/base/keep_errno.h"
#include "shim/nccl/profiler.h"
#include "shim/nccl/symbols.h"
#include "shim/record/links.h"
#include "shim/runtime/runtime.h"

namespace hangtrace::nccl {
namespace {

constexpr int kFirstVersionWithLinks = 22700;

// NCCL 2.27 takes no path, and the loader knows this library by its soname.
char own_soname[] = "libhangtrace.so";

std::atomic<const void*> reader_of_configuration{nullptr};
std::atomic<const Profiler*> offered{&kLinkCounter};

// The loader searches more folders for NCCL than for this library.
bool has_default_profiler_beside(const link_map* nccl) {
  auto* handle = const_cast<link_map*>(nccl);
  Dl_serinfo sizes{};
  if (dlinfo(handle, RTLD_DI_SERINFOSIZE, &sizes) != 0) return false;
  std::vector<Dl_serinfo> memory(sizes.dls_size / sizeof sizes + 1, sizes);
  if (dlinfo(handle, RTLD_DI_SERINFO, memory.data()) != 0) return false;
  const Dl_serpath* folders = memory.front().dls_serpath;
  return std::any_of(folders, folders + sizes.dls_cnt, [](const Dl_serpath& folder) {
    return access(fmt::format("{}/{}", folder.dls_name, kDefaultProfiler).c_str(), F_OK) == 0;
  });
}

// NCCL would load the first of these next, and the last may be its net plugin.
bool user_has_a_profiler(const link_map* nccl) {
  return has_default_profiler_beside(nccl) || dlopen(kDefaultProfiler, RTLD_NOW | RTLD_LOCAL) != nullptr ||
         std::ranges::any_of(kProfilerSymbols, look_everywhere);
}

const Profiler* choose_profiler(const char* value, const link_map* nccl) {
  void* get_version = find_in_traced_copy("ncclGetVersion");
  Links* links = object_of(get_version) == nccl ? traced_links() : nullptr;
  if (links == nullptr) {
    const bool is_shared = object_of(look_in(nccl->l_name, "ncclCommCount")) == nccl && *nccl->l_name != 0;
    return value != nullptr || is_shared || !counts_links() || user_has_a_profiler(nccl) ? nullptr
                                                                                         : &kLookout;
  }
  // NCCL asks only while it has no plugin.
  links->doubt_all();
  int version = 0;
  reinterpret_cast<int (*)(int*)>(get_version)(&version);
  if (version < kFirstVersionWithLinks) return nullptr;
  const bool is_off = !counts_links() || (value != nullptr && strcasecmp(value, "none") == 0);
  if (!is_off && value == nullptr && !user_has_a_profiler(nccl)) return &kLinkCounter;
  links->note(is_off ? Counting::Off : Counting::SlotTaken);
  return nullptr;
}

void* give_profiler(void* /*handle*/, const char* /*name*/) { return const_cast<Profiler*>(offered.load()); }

}  // namespace

void note_reader_of_configuration(const void* caller) noexcept { reader_of_configuration = caller; }

char* name_of_profiler(char* value, const void* caller) noexcept try {
  const KeepErrno keep;
  const link_map* nccl = object_of(reader_of_configuration);
  if (nccl == nullptr || nccl != object_of(caller) || !is_enabled()) return value;
  const Profiler* profiler = choose_profiler(value != nullptr && *value != 0 ? value : nullptr, nccl);
  dlerror();
  if (profiler == nullptr) return value;
  offered = profiler;
  return own_soname;
} catch (const std::exception&) {
  return value;
}

Dlsym route_to_profiler(void* handle, const char* name) noexcept {
  return std::strcmp(name, kProfilerSymbol) == 0 && handle == object_of(own_soname) ? give_profiler : nullptr;
}

}  // namespace hangtrace::nccl
