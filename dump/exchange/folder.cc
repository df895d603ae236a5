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

template <class Act>
auto Folder::inside(bool create, Act act) const {
  if (!is_default_) return act(AT_FDCWD, path_ + "/");
  const Descriptor folder = open_private_folder(path_, create);
  return folder ? act(folder.get(), "") : decltype(act(0, ""))();
}

bool Folder::make_parents() const {
  for (size_t slash = 0; slash != std::string::npos;) {
    slash = path_.find('/', slash + 1);
    if (mkdir(path_.substr(0, slash).c_str(), 0700) != 0 && errno != EEXIST && slash == std::string::npos)
      return false;
  }
  return true;
}

std::optional<std::vector<std::string>> Folder::list() const {
  const Descriptor folder = open(".");
  return folder ? list_folder(folder) : std::nullopt;
}

Descriptor Folder::open(const std::string& name) const {
  return inside(false, [&](int folder, const std::string& prefix) { return open_at(folder, prefix + name); });
}

Descriptor Folder::create(const std::string& name) const {
  return inside(true, [&](int folder, const std::string& prefix) {
    Descriptor file = create_at(folder, prefix + name);
    return file || errno != ENOENT || !make_parents() ? std::move(file) : create_at(folder, prefix + name);
  });
}

void Folder::remove(const std::string& name) const {
  inside(false,
         [&](int folder, const std::string& prefix) { return unlinkat(folder, (prefix + name).c_str(), 0); });
}

bool Folder::write(const std::string& name, std::string_view bytes) {
  return replace(name, [&](const Descriptor& file) { return write_all(file.get(), bytes); });
}

bool Folder::write(const std::string& name, const Encoding& dump) {
  return replace(name, [&](const Descriptor& file) {
    int error = 0;
    dump.write([&](std::string_view piece) {
      if (error == 0 && !write_all(file.get(), piece)) error = errno != 0 ? errno : EIO;
    });
    errno = error;
    return error == 0;
  });
}

bool Folder::replace(const std::string& name, const std::function<bool(const Descriptor&)>& fill) {
  const auto rename = [&](int folder, const std::string& prefix) {
    return renameat(folder, (prefix + draft_).c_str(), folder, (prefix + name).c_str()) == 0;
  };
  Descriptor file = create(draft_);
  if (file && fill(file) && file.close() && inside(false, rename)) return true;
  const int error = errno;
  remove(draft_);
  if (!std::exchange(warned_, true))
    warn_(fmt::format("cannot write to HANGTRACE_DIR, {} ({}); {}", path_, std::strerror(error), loss_));
  return false;
}

}  // namespace hangtrace
