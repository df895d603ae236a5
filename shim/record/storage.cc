#include "shim/record/storage.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

#include "dump/base/clock.h"
#include "dump/base/random.h"
#include "dump/format/names.h"
#include "dump/live/file.h"
#include "shim/base/output.h"
#include "shim/record/identity.h"

namespace hangtrace {
namespace {

constexpr uint64_t kMaxLeftovers = uint64_t{512} << 20;
constexpr Duration kMaxLeftoverAge = std::chrono::days(7);

// With the dump that its process saved beside it.
void remove_from(const Descriptor& folder, const std::string& name) {
  unlinkat(folder.get(), name.substr(0, name.rfind('.')).append(kHangSuffix).c_str(), 0);
  unlinkat(folder.get(), name.c_str(), 0);
}

}  // namespace

Storage::Storage(const Settings& settings) {
  const size_t size = live::file_size(settings.entries);
  const uint64_t instance = random_id();
  const std::string problem = map_file(instance, size);
  if (!mapping_) {
    mapping_ = Mapping(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), size);
    if (!mapping_) throw std::bad_alloc();
    warn("cannot keep records in " + live_folder() + " (" + problem +
         "); a killed rank will leave only its last heartbeat");
  }
  madvise(mapping_.get(), size, MADV_DONTFORK);
  view_ = live::View(mapping_.get(), settings.entries);
  view_.header().instance = instance;
  describe_process(view_.header(), settings);
  std::atomic_signal_fence(std::memory_order_release);
  live::kMagic.copy(view_.header().magic, live::kMagic.size());
}

// Returns what stood in the way, if anything did.
std::string Storage::map_file(uint64_t instance, size_t size) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < size)
    return "the limit on file size is too low";
  const Descriptor folder = open_private_folder(live_folder(), true);
  struct statvfs space{};
  if (!folder || fstatvfs(folder.get(), &space) != 0) return std::strerror(errno);
  if (space.f_blocks != 0 && space.f_bavail * space.f_frsize < size + live::kLeftForTheJob)
    return "too little space";

  const std::string name = live_name(static_cast<uint32_t>(getpid()), instance);
  const Descriptor file(
      openat(folder.get(), name.c_str(), O_RDWR | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!file) return std::strerror(errno);
  // The mapping keeps the lock after the descriptor is closed, so the job cannot close it by accident.
  struct flock lock{};
  lock.l_type = F_WRLCK;
  lock.l_whence = SEEK_SET;
  int error = fcntl(file.get(), F_OFD_SETLK, &lock) != 0
                  ? errno
                  : posix_fallocate(file.get(), 0, static_cast<off_t>(size));
  if (error == 0) {
    mapping_ =
        Mapping(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file.get(), 0), size);
    error = mapping_ ? 0 : errno;
  }
  if (error != 0) {
    unlinkat(folder.get(), name.c_str(), 0);
    return std::strerror(error);
  }
  name_ = name;
  return {};
}

void Storage::remove_file() const noexcept try {
  const Descriptor folder = open_private_folder(live_folder(), false);
  if (folder && !name_.empty()) remove_from(folder, name_);
} catch (const std::bad_alloc&) {
  // A later job sweeps it up.
}

void sweep_leftovers() {
  struct Leftover {
    Duration age;
    uint64_t size;
    std::string name;
  };
  const Descriptor folder = open_private_folder(live_folder(), false);
  struct statvfs space{};
  if (!folder || fstatvfs(folder.get(), &space) != 0) return;
  std::vector<Leftover> leftovers;
  for (std::string& name : list_folder(folder).value_or(std::vector<std::string>())) {
    const Descriptor file = open_in(folder, name);
    struct stat status{};
    uint64_t pulse = 0;
    // An empty file may be one that its writer is about to lock.
    if (!name.ends_with(kLiveSuffix) || !file || fstat(file.get(), &status) != 0 ||
        pread(file.get(), &pulse, sizeof pulse, offsetof(live::Header, pulse)) != sizeof pulse ||
        live::is_held(file)) {
      continue;
    }
    leftovers.push_back({Duration(static_cast<int64_t>(now_ns() - pulse)),
                         static_cast<uint64_t>(status.st_size), std::move(name)});
  }
  std::ranges::sort(leftovers, {}, &Leftover::age);
  const uint64_t room =
      space.f_blocks == 0 ? kMaxLeftovers : std::min(kMaxLeftovers, space.f_blocks * space.f_frsize / 8);
  uint64_t total = 0;
  for (const Leftover& leftover : leftovers) {
    total += leftover.size;
    if (total > room || leftover.age > kMaxLeftoverAge) remove_from(folder, leftover.name);
  }
}

}  // namespace hangtrace
