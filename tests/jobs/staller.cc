// Preloaded, it stands in for a file server in trouble. Files beside a FOLDER steer what happens to those in
// it:
//   FOLDER.stalled  opening one blocks while this exists
//   FOLDER.claims   the answer to making a claim is held back while this exists
//   FOLDER.slow     opening a dump takes this many seconds
//   FOLDER.cached   another's file, or its absence, looks the same for this many seconds
//   FOLDER.opened   gets the name of each one that is opened
//   FOLDER.quota    one that is larger than this is emptied when it is closed, and the close fails
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdarg>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

namespace {

using Seconds = std::chrono::duration<double>;

Seconds seconds_in(const std::string& file) {
  double seconds = 0;
  std::ifstream(file) >> seconds;
  return Seconds(seconds);
}

int open_cached(const std::filesystem::path& path, Seconds lifetime) {
  struct Entry {
    std::optional<std::string> bytes;
    std::chrono::steady_clock::time_point read;
  };
  static std::mutex mutex;
  static auto& cache = *new std::map<std::string, Entry>;
  const std::lock_guard lock(mutex);
  const auto [found, added] = cache.try_emplace(path);
  Entry& entry = found->second;
  const bool own = path.filename().string().find("-" + std::to_string(getpid()) + "-") != std::string::npos;
  if (added || own || std::chrono::steady_clock::now() - entry.read > lifetime) {
    std::ifstream file(path, std::ios::binary);
    entry = {file ? std::optional(std::string(std::istreambuf_iterator<char>(file), {})) : std::nullopt,
             std::chrono::steady_clock::now()};
  }
  errno = ENOENT;
  const int copy = entry.bytes ? memfd_create("cached", MFD_CLOEXEC) : -1;
  return copy < 0 || pwrite(copy, entry.bytes->data(), entry.bytes->size(), 0) >= 0 ? copy : -1;
}

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's names are reserved.
extern "C" int openat64(int at, const char* name, int flags, ...) {
  static auto* const real = reinterpret_cast<decltype(openat64)*>(dlsym(RTLD_NEXT, "openat64"));
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  const std::filesystem::path path =
      std::filesystem::path(name).parent_path().lexically_normal() / std::filesystem::path(name).filename();
  if (!path.is_absolute()) return real(at, name, flags, mode);
  const std::string folder = path.parent_path();
  while (access((folder + ".stalled").c_str(), F_OK) == 0) usleep(10'000);
  if (path.extension() == ".claim") {
    const int file = real(at, name, flags, mode);
    while (file >= 0 && access((folder + ".claims").c_str(), F_OK) == 0) usleep(10'000);
    return file;
  }
  if ((flags & O_CREAT) != 0 || path.filename() == ".") return real(at, name, flags, mode);
  if (access((folder + ".opened").c_str(), F_OK) == 0)
    std::ofstream(folder + ".opened", std::ios::app) << path.filename().string() + "\n";
  if (path.extension() == ".dump" || path.extension() == ".hang")
    std::this_thread::sleep_for(seconds_in(folder + ".slow"));
  const Seconds lifetime = seconds_in(folder + ".cached");
  return lifetime > Seconds() ? open_cached(path, lifetime) : real(at, name, flags, mode);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's names are reserved.
extern "C" int close(int file) {
  static auto* const real = reinterpret_cast<decltype(close)*>(dlsym(RTLD_NEXT, "close"));
  off_t quota = -1;
  if ((fcntl(file, F_GETFL) & O_ACCMODE) != O_RDONLY) {
    std::error_code ignored;
    const auto path = std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(file), ignored);
    std::ifstream(path.parent_path().string() + ".quota") >> quota;
  }
  if (quota < 0 || lseek(file, 0, SEEK_END) <= quota || ftruncate(file, 0) != 0) return real(file);
  real(file);
  errno = EDQUOT;
  return -1;
}
