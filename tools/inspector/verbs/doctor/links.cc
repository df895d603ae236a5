#include "tools/inspector/verbs/doctor/links.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <ranges>

#include "dump/profilers.h"

namespace hangtrace::inspector::doctor {
namespace {

// As NCCL sees it, with its configuration files.
std::string nccl_setting(const std::string& name) {
  if (const char* value = std::getenv(name.c_str())) return value;
  const char* chosen = std::getenv("NCCL_CONF_FILE");
  const passwd* user = getpwuid(getuid());
  const std::string own = chosen != nullptr && *chosen != 0 ? chosen
                          : user != nullptr                 ? std::string(user->pw_dir) + "/.nccl.conf"
                                                            : "";
  for (const std::string& path : {own, std::string("/etc/nccl.conf")}) {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
      if (line.starts_with(name + "=")) return line.substr(name.size() + 1);
    }
  }
  return {};
}

bool has_a_profiler(const std::string& library) {
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  return handle != nullptr &&
         std::ranges::any_of(kProfilerSymbols, [&](const char* symbol) { return dlsym(handle, symbol); });
}

// Empty if there is none.
std::string find_users_profiler() {
  if (std::string named = nccl_setting("NCCL_PROFILER_PLUGIN"); !named.empty()) return named;
  std::vector<std::string> libraries{kDefaultProfiler};
  const std::string net_plugins = nccl_setting("NCCL_NET_PLUGIN");
  if (net_plugins.empty()) libraries.emplace_back("libnccl-net.so");
  for (const auto part : std::views::split(net_plugins, ',')) {
    const std::string name(part.begin(), part.end());
    if (!name.empty()) libraries.insert(libraries.end(), {name, "libnccl-net-" + name + ".so"});
  }
  const auto found = std::ranges::find_if(libraries, has_a_profiler);
  return found != libraries.end() ? *found : "";
}

}  // namespace

Check check_links(const Settings& settings) {
  const auto unseen = [](const std::string& why) {
    return Check{"links", Status::Warning, why + ": links are not seen, so a broken one is not named"};
  };
  if (!settings.links) return unseen("HANGTRACE_LINKS=off");
  const std::string profiler = find_users_profiler();
  if (profiler.empty()) return {"links", Status::Ok, "counted, with NCCL 2.27 or later"};
  return unseen(strcasecmp(profiler.c_str(), "none") == 0
                    ? "NCCL_PROFILER_PLUGIN=none"
                    : fmt::format("{} has NCCL's one slot for a profiler plugin", profiler));
}

}  // namespace hangtrace::inspector::doctor
