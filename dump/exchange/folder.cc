#include "dump/exchange/folder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "dump/base/random.h"
#include "dump/format/names.h"

namespace hangtrace {
Folder::Folder(const std::string& path, Warn warn, std::string_view loss)
    : is_default_(path.empty()),
      path_(absolute_path(is_default_ ? default_folder() : path)),
      draft_(fmt::format(".{:016x}{}", random_id(), kDraftSuffix)),
      warn_(warn),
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
  const auto write_draft = [&] {
    Descriptor file = create_in(folder, draft_);
    return file && write_all(file.get(), bytes) && file.close();
  };
  if (write_draft() && renameat(folder.get(), draft_.c_str(), folder.get(), name.c_str()) == 0) return true;
  const int error = errno;
  if (folder) unlinkat(folder.get(), draft_.c_str(), 0);
  if (!std::exchange(warned_, true))
    warn_(fmt::format("cannot write to HANGTRACE_DIR, {} ({}); {}", path_, std::strerror(error), loss_));
  return false;
}

}  // namespace hangtrace
