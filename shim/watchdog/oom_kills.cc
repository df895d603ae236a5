#include "shim/watchdog/oom_kills.h"

#include <sys/stat.h>

#include <charconv>
#include <cstring>
#include <ranges>

#include "dump/base/files.h"

namespace hangtrace {
namespace {

std::optional<uint64_t> oom_kills_in(const std::string& path) {
  constexpr std::string_view kName = "\noom_kill ";
  const std::string text = read_file(path, 4096).value_or("");
  const size_t at = text.find(kName);
  if (at == std::string::npos) return std::nullopt;
  uint64_t count = 0;
  std::from_chars(text.data() + at + kName.size(), text.data() + text.size(), count);
  return count;
}

// The same path may lead elsewhere in another mount namespace.
uint64_t inode_of(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? combine(status.st_dev, status.st_ino) | 1 : 0;
}

// The nearest cgroup that accounts for memory. A container may have its own mounted as the root.
std::string find_oom_file() {
  const std::string groups = read_file("/proc/self/cgroup", 1 << 16).value_or("");
  for (const auto range : std::views::split(groups, '\n')) {
    const std::string_view line(range.begin(), range.end());
    const bool version_two = line.starts_with("0::");
    if (!version_two && line.find(":memory:") == std::string_view::npos) continue;
    for (std::string group(line.substr(line.find(':', line.find(':') + 1) + 1));;
         group.resize(group.rfind('/'))) {
      std::string path = version_two ? "/sys/fs/cgroup" + group + "/memory.events"
                                     : "/sys/fs/cgroup/memory" + group + "/memory.oom_control";
      if (oom_kills_in(path)) return path;
      if (!group.starts_with('/')) break;
    }
  }
  return {};
}

}  // namespace

void note_oom_kills(live::Mailbox& own) {
  auto& kills = own.oom_kills;
  if (kills.inode.get() == 0) find_oom_file().copy(kills.path, sizeof kills.path - 1);
  kills.count.set(oom_kills_in(kills.path).value_or(0));
  // Any other value says that it has looked.
  if (kills.inode.get() == 0) kills.inode.set(std::max<uint64_t>(inode_of(kills.path), 2));
}

OutOfMemory compare_oom_kills(const live::Mailbox& other) {
  const auto& kills = other.oom_kills;
  const uint64_t inode = kills.inode.get();
  const std::string path(kills.path, strnlen(kills.path, sizeof kills.path));
  const std::optional<uint64_t> count =
      inode != 0 && inode == inode_of(path) ? oom_kills_in(path) : std::nullopt;
  return !count ? OutOfMemory::Unknown : *count > kills.count.get() ? OutOfMemory::Yes : OutOfMemory::No;
}

}  // namespace hangtrace
