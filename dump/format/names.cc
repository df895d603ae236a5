#include "dump/format/names.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>

namespace hangtrace {

std::string default_folder() {
  const char* temporary = std::getenv("TMPDIR");
  return fmt::format("{}/hangtrace-{}", temporary != nullptr && *temporary != 0 ? temporary : "/tmp",
                     geteuid());
}

std::string live_folder() { return fmt::format("/dev/shm/hangtrace-{}", geteuid()); }

bool is_bookkeeping(std::string_view name) noexcept {
  return name.ends_with(kNoticeSuffix) || name.ends_with(kClaimSuffix) ||
         (name.starts_with('.') && name.ends_with(kDraftSuffix));
}

std::string dump_stem(const Snapshot& snapshot) {
  std::string host = snapshot.host.substr(0, 64);
  for (char& letter : host) {
    const bool plain = (letter >= '0' && letter <= '9') || ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z');
    if (!plain && letter != '-') letter = '_';
  }
  return fmt::format("{}-{}-{:016x}", host, snapshot.pid, snapshot.instance);
}

std::string file_name(const Snapshot& snapshot) {
  return dump_stem(snapshot).append(snapshot.round != 0 ? kHangSuffix : kDumpSuffix);
}

std::string live_name(uint32_t pid, uint64_t instance) {
  return fmt::format("{}-{:016x}{}", pid, instance, kLiveSuffix);
}

}  // namespace hangtrace
