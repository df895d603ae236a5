#include "tests/sim/cuda/entry.h"

#include <dlfcn.h>

#include <fstream>
#include <string>

#include "tests/sim/controls.h"
#include "tests/sim/environment.h"

namespace hangtrace::sim::cuda {
namespace {

struct Tally {
  std::map<std::string, uint64_t> by_name;
  uint64_t calls = 0;
};

thread_local bool call_is_watched = false;

bool watched(const void* caller) {
  const std::string wanted = text_setting("SIM_CALLER");
  if (wanted.empty()) return true;
  Dl_info object{};
  return dladdr(caller, &object) != 0 && std::string(object.dli_fname).find(wanted) != std::string::npos;
}

bool planted(const std::string& name, uint64_t ordinal) {
  const std::string list = "," + text_setting("SIM_FAIL") + ",";
  return list.find("," + name + ",") != std::string::npos ||
         list.find("," + name + ":" + std::to_string(ordinal) + ",") != std::string::npos;
}

[[gnu::destructor]] void write_tally() {
  const std::string path = text_setting("SIM_CALLS_FILE");
  if (path.empty()) return;
  const Lock lock(machine().mutex);
  std::ofstream file(path);
  for (const auto& [name, times] : immortal<Tally>().by_name) file << name << ' ' << times << '\n';
}

}  // namespace

CUresult admit(std::string_view symbol, const void* caller) {
  const std::string name(symbol.substr(0, symbol.find('_')));
  call_is_watched = watched(caller);
  const Lock lock(machine().mutex);
  if (call_is_watched) {
    auto& tally = immortal<Tally>();
    ++tally.calls;
    if (planted(name, ++tally.by_name[name])) return CUDA_ERROR_UNKNOWN;
  }
  const bool needs_init = name != "cuInit" && name != "cuGetErrorName" && name != "cuDriverGetVersion";
  return needs_init && !machine().initialized ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
}

void count_kernel(std::string_view name) {
  if (call_is_watched) ++immortal<Tally>().by_name[std::string(name)];
}

extern "C" uint64_t sim_driver_calls(const char* name) {
  const Lock lock(machine().mutex);
  const auto& tally = immortal<Tally>();
  if (name == nullptr) return tally.calls;
  const auto found = tally.by_name.find(name);
  return found == tally.by_name.end() ? 0 : found->second;
}

}  // namespace hangtrace::sim::cuda
