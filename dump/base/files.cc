#include "dump/base/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <memory>

namespace hangtrace {

Descriptor::Descriptor(int number) noexcept : number_(number) {
  if (number < 0 || number > STDERR_FILENO) return;
  number_ = fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  const int error = errno;
  ::close(number);
  errno = error;
}

Descriptor::~Descriptor() {
  if (number_ < 0) return;
  const int error = errno;
  ::close(number_);
  errno = error;
}

bool Descriptor::close() noexcept { return ::close(release()) == 0; }

Mapping::Mapping(void* address, size_t size) noexcept
    : address_(address == MAP_FAILED ? nullptr : address), size_(size) {}

Mapping::~Mapping() {
  if (address_ != nullptr) munmap(address_, size_);
}

bool read_up_to(const Descriptor& file, size_t limit, std::string& bytes) {
  while (bytes.size() < limit) {
    const size_t held = bytes.size();
    bytes.resize(std::min(limit, held + std::max<size_t>(held, 4096)));
    const ssize_t got = read(file.get(), bytes.data() + held, bytes.size() - held);
    bytes.resize(held + static_cast<size_t>(std::max<ssize_t>(got, 0)));
    if (got == 0) break;
    if (got < 0 && errno != EINTR) return false;
  }
  return true;
}

std::optional<std::string> read_file(const std::string& path, size_t limit) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string bytes;
  if (!file || !read_up_to(file, limit, bytes)) return std::nullopt;
  return bytes;
}

bool write_all(int descriptor, std::string_view bytes, int patience_ms) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    pollfd room{descriptor, POLLOUT, 0};
    if (written < 0 && (errno == EINTR || (errno == EAGAIN && poll(&room, 1, patience_ms) != 0))) continue;
    if (written <= 0) return false;
    bytes.remove_prefix(static_cast<size_t>(written));
  }
  return true;
}

std::optional<std::vector<std::string>> list_folder(const Descriptor& folder) {
  const int own = Descriptor(openat(folder.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)).release();
  if (own < 0) return std::nullopt;
  const auto close_stream = [](DIR* open) { closedir(open); };
  const std::unique_ptr<DIR, decltype(close_stream)> stream(fdopendir(own));
  if (!stream) {
    close(own);
    return std::nullopt;
  }
  std::vector<std::string> names;
  while (const dirent* entry = readdir(stream.get())) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  return names;
}

Descriptor open_private_folder(const std::string& path, bool create) {
  if (create && mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) return Descriptor();
  Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat status{};
  if (!folder || fstat(folder.get(), &status) != 0) return Descriptor();
  if (status.st_uid != geteuid() || (status.st_mode & 022) != 0) {
    errno = EACCES;
    return Descriptor();
  }
  return folder;
}

Descriptor open_at(int folder, const std::string& name) {
  return Descriptor(openat(folder, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
}

Descriptor create_at(int folder, const std::string& name) {
  return Descriptor(openat(folder, name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC, 0600));
}

std::string absolute_path(const std::string& path) {
  char here[PATH_MAX];
  return path.starts_with('/') || getcwd(here, sizeof here) == nullptr ? path : here + ("/" + path);
}

std::vector<std::string> program_paths(const std::string& program, std::string_view search) {
  if (program.find('/') != std::string::npos) return {absolute_path(program)};
  std::vector<std::string> paths;
  for (size_t start = 0; start <= search.size();) {
    const std::string_view folder = search.substr(start, search.find(':', start) - start);
    paths.push_back(absolute_path(std::string(folder.empty() ? "." : folder) + "/" + program));
    start += folder.size() + 1;
  }
  return paths;
}

}  // namespace hangtrace
