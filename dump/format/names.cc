#include "dump/format/names.h"

#include <fmt/format.h>
#include <unistd.h>

#include <charconv>
#include <cstdlib>

namespace hangtrace {

std::string default_folder() {
  const char* temporary = std::getenv("TMPDIR");
  return fmt::format("{}/hangtrace-{}", temporary != nullptr && *temporary != 0 ? temporary : "/tmp",
                     geteuid());
}

std::string live_folder() { return fmt::format("/dev/shm/hangtrace-{}", geteuid()); }

bool is_dump(std::string_view name) noexcept {
  return name.ends_with(kDumpSuffix) || name.ends_with(kHangSuffix) || name.ends_with(kStacksSuffix);
}

bool is_bookkeeping(std::string_view name) noexcept {
  return name.ends_with(kNoticeSuffix) || name.ends_with(kAlarmSuffix) || name.ends_with(kLinkSuffix) ||
         name.ends_with(kAskSuffix) || name.ends_with(kClaimSuffix) || name.ends_with(kGpuCoreSuffix) ||
         (name.starts_with('.') && name.ends_with(kDraftSuffix));
}

std::string dump_stem(const Snapshot& author) {
  std::string host = author.host.substr(0, 64);
  for (char& letter : host) {
    const bool plain = (letter >= '0' && letter <= '9') || ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z');
    if (!plain && letter != '-') letter = '_';
  }
  return fmt::format("{}-{}-{:016x}-{:016x}", host, author.pid, author.instance, author.home);
}

std::string file_name(const Snapshot& author) {
  return dump_stem(author).append(author.round != 0 ? kHangSuffix
                                  : author.kept     ? kStacksSuffix
                                                    : kDumpSuffix);
}

std::string stacks_name(std::string_view dump_name) {
  return std::string(dump_name.substr(0, dump_name.rfind('.'))).append(kStacksSuffix);
}

std::string link_name(uint64_t communicator, uint64_t home) {
  return fmt::format("{:016x}-{:016x}{}", communicator, home, kLinkSuffix);
}

uint64_t home_in(std::string_view name) noexcept {
  if (!is_dump(name) && !name.ends_with(kLinkSuffix)) return 0;
  return owner_in(name.substr(name.rfind('-') + 1));
}

uint64_t owner_in(std::string_view name) noexcept {
  uint64_t id = 0;
  std::from_chars(name.data(), name.data() + name.size(), id, 16);
  return id;
}

std::string note_name(uint64_t id, std::string_view suffix) { return fmt::format("{:016x}{}", id, suffix); }

std::string live_name(uint32_t pid, uint64_t instance, std::string_view suffix) {
  return fmt::format("{}-{:016x}{}", pid, instance, suffix);
}

}  // namespace hangtrace
