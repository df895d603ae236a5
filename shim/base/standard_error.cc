#include "shim/base/standard_error.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>

#include "dump/format/hash.h"
#include "shim/base/keep_errno.h"

namespace hangtrace {
namespace {

constexpr uint64_t kNotNoted = 0;
constexpr uint64_t kNoFile = 2;

constinit std::atomic<uint64_t> noted_file{kNotNoted};

uint64_t identity_of(const struct stat& file) { return combine(file.st_dev, file.st_ino) | 1; }

uint64_t file_at(int descriptor) {
  struct stat file{};
  return fstat(descriptor, &file) == 0 ? identity_of(file) : kNoFile;
}

// The one thing that is done before the first NCCL call, because later it cannot be known.
[[gnu::constructor(101)]] void note_absence() {
  const KeepErrno keep;
  if (fcntl(STDERR_FILENO, F_GETFD) < 0) noted_file = kNoFile;
}

}  // namespace

void note_standard_error() noexcept {
  if (noted_file != kNoFile) noted_file = file_at(STDERR_FILENO);
}

bool has_standard_error() noexcept {
  struct stat file{};
  // Redirection clears close-on-exec, so with it set the job has opened something else.
  if (fcntl(STDERR_FILENO, F_GETFD) != 0 || fstat(STDERR_FILENO, &file) != 0) return false;
  const uint64_t noted = noted_file;
  return noted == kNotNoted || noted == identity_of(file) || S_ISFIFO(file.st_mode) ||
         S_ISCHR(file.st_mode) || (fcntl(STDERR_FILENO, F_GETFL) & O_APPEND) != 0 ||
         file_at(STDOUT_FILENO) == identity_of(file);
}

}  // namespace hangtrace
