#include "shim/watchdog/folder.h"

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

// The job may change its working directory later.
std::string absolute(const std::string& path) {
  char here[PATH_MAX];
  return path.starts_with('/') || getcwd(here, sizeof here) == nullptr ? path
                                                                       : fmt::format("{}/{}", here, path);
}

}  // namespace

Descriptor open_in(const Descriptor& folder, const std::string& name) {
  return Descriptor(
      folder ? openat(folder.get(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) : -1);
}

Descriptor create_in(const Descriptor& folder, const std::string& name) {
  constexpr int kFlags = O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC;
  return Descriptor(folder ? openat(folder.get(), name.c_str(), kFlags, 0600) : -1);
}

Folder::Folder(const std::string& path, std::string_view loss)
    : is_default_(path.empty()),
      path_(absolute(is_default_ ? default_folder() : path)),
      temporary_(fmt::format(".{:016x}.tmp", random_id())),
      loss_(loss) {}

Descriptor Folder::open(bool create) const {
  if (is_default_) return open_private_folder(path_, create);
  const auto attempt = [&] { return Descriptor(::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)); };
  if (Descriptor folder = attempt(); folder || !create || errno != ENOENT) return folder;
  for (size_t slash = 0; slash != std::string::npos;) {
    slash = path_.find('/', slash + 1);
    if (mkdir(path_.substr(0, slash).c_str(), 0700) != 0 && errno != EEXIST && slash == std::string::npos)
      return Descriptor();
  }
  return attempt();
}

bool Folder::write(const std::string& name, std::string_view bytes) {
  const Descriptor folder = open(true);
  const auto write_temporary = [&] {
    const Descriptor file = create_in(folder, temporary_);
    return file && write_all(file.get(), bytes);
  };
  if (write_temporary() && renameat(folder.get(), temporary_.c_str(), folder.get(), name.c_str()) == 0)
    return true;
  const int error = errno;
  if (folder) unlinkat(folder.get(), temporary_.c_str(), 0);
  if (!std::exchange(warned_, true))
    warn(fmt::format("cannot write to HANGTRACE_DIR, {} ({}); {}", path_, std::strerror(error), loss_));
  return false;
}

}  // namespace hangtrace
