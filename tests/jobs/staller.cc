// Preloaded, it stands in for a file server that hangs: opening a folder blocks while FOLDER.stalled exists.
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdarg>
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
