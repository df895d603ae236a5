// Preloaded, it stands in for a file server in trouble. Opening a folder blocks while FOLDER.stalled exists.
// While FOLDER.quota exists, a file there that is larger than the number in it is emptied when it is closed,
// and the close fails, as on NFS.
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <filesystem>
#include <fstream>
#include <string>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's names are reserved.
extern "C" int open64(const char* path, int flags, ...) {
  static auto* const real = reinterpret_cast<decltype(open64)*>(dlsym(RTLD_NEXT, "open64"));
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  while ((flags & O_DIRECTORY) != 0 && access((std::string(path) + ".stalled").c_str(), F_OK) == 0)
    usleep(10'000);
  return real(path, flags, mode);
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
