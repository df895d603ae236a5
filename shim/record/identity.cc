#include "shim/record/identity.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "dump/base/clock.h"
#include "dump/base/files.h"
#include "shim/record/launcher.h"

namespace hangtrace {
namespace {

template <size_t N>
void copy_text(char (&to)[N], std::string_view text) {
  text.copy(to, N - 1);
}

// Monotonic time is shared by the processes of one boot and one time namespace.
uint64_t clock_identity(uint64_t otherwise) {
  const auto boot = read_file("/proc/sys/kernel/random/boot_id", 64);
  if (!boot) return otherwise;
  struct stat space{};
  return combine(hash_bytes(boot->data(), boot->size()),
                 stat("/proc/self/ns/time", &space) == 0 ? space.st_ino : 0);
}

std::string settings_text(std::string_view prefix, size_t limit) {
  constexpr std::string_view kSecret[] = {"PSK", "SECRET", "TOKEN", "PASSW", "_KEY"};
  std::vector<std::string_view> entries;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (std::string_view(*entry).starts_with(prefix)) entries.emplace_back(*entry);
  }
  std::ranges::sort(entries);
  std::string text;
  for (const std::string_view entry : entries) {
    const std::string_view name = entry.substr(0, entry.find('='));
    const bool secret = std::ranges::any_of(
        kSecret, [&](std::string_view word) { return name.find(word) != std::string_view::npos; });
    std::string line = secret ? std::string(name) + "=(hidden)" : std::string(entry.substr(0, 256));
    std::ranges::replace(line, '\n', ' ');
    if (text.size() + line.size() + 1 < limit) text += line + '\n';
  }
  return text;
}

}  // namespace

void note_settings(live::Header& header, std::string_view prefix) {
  live::SettingsText text{};
  copy_text(text.lines, settings_text(prefix, sizeof text.lines));
  live::poke(header.settings, text);
}

void describe_library(live::Header& header, const CallSource::Description& library) {
  __atomic_store_n(&header.nccl_version, library.version, __ATOMIC_RELAXED);
  live::DeviceType type{};
  copy_text(type.name, library.device_type);
  live::poke(header.device_type, type);
  note_settings(header, library.settings_prefix);
}

void describe_process(live::Header& header, const Settings& settings) {
  header.version = live::kVersion;
  header.entries = settings.entries;
  header.clock = clock_identity(header.instance);
  header.started = now_ns();
  header.started_wall =
      static_cast<uint64_t>(Duration(std::chrono::system_clock::now().time_since_epoch()).count());
  header.timeout = static_cast<uint64_t>(settings.timeout.count());
  header.pid = static_cast<uint32_t>(getpid());
  header.marks = static_cast<uint32_t>(settings.marks);
  const Placement placement = read_placement(environ);
  header.launcher_rank = placement.rank;
  header.launcher_size = placement.size;
  header.restart = placement.restart;
  static_assert(sizeof header.job_name > kMaxJobName);
  copy_text(header.job_name, placement.job_name);
  gethostname(header.host, sizeof header.host - 1);
  // The program's name alone: its arguments may hold secrets.
  copy_text(header.command, program_invocation_name);
  header.pulse.set(header.started);
}

}  // namespace hangtrace
