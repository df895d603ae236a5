#include "shim/watchdog/exchange.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstring>

#include "shim/output.h"
#include "shim/record/identity.h"

namespace hangtrace {
namespace {

constexpr size_t kMaxNote = size_t{1} << 20;
constexpr int kNewFile = O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC;

// The job may change its working directory later.
std::string absolute(const std::string& path) {
  char here[PATH_MAX];
  return path.starts_with('/') || getcwd(here, sizeof here) == nullptr ? path
                                                                       : fmt::format("{}/{}", here, path);
}

}  // namespace

Exchange::Exchange(const std::string& folder)
    : is_default_(folder.empty()),
      path_(absolute(is_default_ ? default_folder() : folder)),
      temporary_(fmt::format(".{:016x}.tmp", random_id())) {}

// No descriptor is kept between calls, because the job may close any.
Descriptor Exchange::open_folder(bool create) const {
  if (is_default_) return open_private_folder(path_, create);
  const auto attempt = [&] { return Descriptor(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)); };
  if (Descriptor folder = attempt(); folder || !create || errno != ENOENT) return folder;
  for (size_t slash = 0; slash != std::string::npos;) {
    slash = path_.find('/', slash + 1);
    if (mkdir(path_.substr(0, slash).c_str(), 0700) != 0 && errno != EEXIST && slash == std::string::npos)
      return Descriptor();
  }
  return attempt();
}

Descriptor Exchange::open_file(const std::string& name) const {
  const Descriptor folder = open_folder(false);
  return Descriptor(
      folder ? openat(folder.get(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) : -1);
}

bool Exchange::put(const std::string& name, std::string_view bytes) {
  const Descriptor folder = open_folder(true);
  const auto write_temporary = [&] {
    const Descriptor file(openat(folder.get(), temporary_.c_str(), kNewFile, 0600));
    return file && write_all(file.get(), bytes);
  };
  if (folder && write_temporary() &&
      renameat(folder.get(), temporary_.c_str(), folder.get(), name.c_str()) == 0)
    return true;
  const int error = errno;
  if (folder) unlinkat(folder.get(), temporary_.c_str(), 0);
  if (!std::exchange(warned_, true)) {
    warn(fmt::format(
        "cannot write to HANGTRACE_DIR, {} ({}); ranks cannot be compared, and each will speak for itself",
        path_, std::strerror(error)));
  }
  return false;
}

// If it cannot be told, speaking twice is better than not at all.
bool Exchange::claim(const std::string& name) {
  const Descriptor folder = open_folder(true);
  return !folder || Descriptor(openat(folder.get(), name.c_str(), kNewFile, 0600)) || errno != EEXIST;
}

std::optional<std::string> Exchange::get(const std::string& name) {
  const Descriptor file = open_file(name);
  std::string bytes;
  if (!file || !read_up_to(file, kMaxNote, bytes)) return std::nullopt;
  return bytes;
}

std::optional<Snapshot> Exchange::get_dump(const std::string& name, Want want) try {
  const Descriptor file = open_file(name);
  if (!file) return std::nullopt;
  return read_dump(file, want);
} catch (const FormatError&) {
  return std::nullopt;
}

std::vector<std::string> Exchange::list() {
  const Descriptor folder = open_folder(false);
  return folder ? list_folder(folder).value_or(std::vector<std::string>()) : std::vector<std::string>();
}

void Exchange::remove(const std::string& name) {
  if (const Descriptor folder = open_folder(false)) unlinkat(folder.get(), name.c_str(), 0);
}

}  // namespace hangtrace
