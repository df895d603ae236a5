#include "shim/record/identity.h"

#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "dump/format/files.h"
#include "shim/clock.h"

namespace hangtrace {
namespace {

struct Launcher {
  const char* rank;
  const char* size;
};

// torchrun comes first because it is itself started by the others.
constexpr Launcher kLaunchers[] = {{"RANK", "WORLD_SIZE"},
                                   {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                   {"PMI_RANK", "PMI_SIZE"},
                                   {"PMIX_RANK", "PMIX_SIZE"},
                                   {"SLURM_PROCID", "SLURM_NTASKS"}};

int32_t number_from(const char* variable, int32_t otherwise) {
  const char* value = std::getenv(variable);
  if (value == nullptr) return otherwise;
  const char* end = value + std::strlen(value);
  int32_t number = 0;
  const auto [rest, error] = std::from_chars(value, end, number);
  return error == std::errc() && rest == end && number >= 0 && number < 1 << 24 ? number : otherwise;
}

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

std::string nccl_settings(size_t limit) {
  constexpr std::string_view kSecret[] = {"PSK", "SECRET", "TOKEN", "PASSW", "_KEY"};
  std::vector<std::string_view> entries;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (std::string_view(*entry).starts_with("NCCL_")) entries.emplace_back(*entry);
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

uint64_t random_id() noexcept {
  uint64_t id = 0;
  if (getrandom(&id, sizeof id, GRND_NONBLOCK) != sizeof id)
    id = combine(now_ns(), static_cast<uint64_t>(getpid()));
  return id | 1;
}

void describe_process(live::Header& header, const Settings& settings, uint32_t nccl_version) {
  header.version = live::kVersion;
  header.entries = settings.entries;
  header.clock = clock_identity(header.instance);
  header.started = now_ns();
  header.started_wall =
      static_cast<uint64_t>(Duration(std::chrono::system_clock::now().time_since_epoch()).count());
  header.timeout = static_cast<uint64_t>(settings.timeout.count());
  header.pid = static_cast<uint32_t>(getpid());
  header.nccl_version = nccl_version;
  header.marks = static_cast<uint32_t>(settings.marks);
  header.launcher_rank = -1;
  for (const Launcher& launcher : kLaunchers) {
    header.launcher_rank = number_from(launcher.rank, -1);
    if (header.launcher_rank < 0) continue;
    header.launcher_size = number_from(launcher.size, 0);
    break;
  }
  gethostname(header.host, sizeof header.host - 1);
  // The program's name alone: its arguments may hold secrets.
  copy_text(header.command, program_invocation_name);
  copy_text(header.settings, nccl_settings(sizeof header.settings));
  header.pulse.set(header.started);
  header.polled.set(header.started);
}

}  // namespace hangtrace
