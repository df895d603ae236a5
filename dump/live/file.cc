#include "dump/live/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dump/format/names.h"

namespace hangtrace::live {

bool is_held(const Descriptor& file) noexcept {
  struct flock lock{};
  lock.l_type = F_WRLCK;
  lock.l_whence = SEEK_SET;
  return fcntl(file.get(), F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

File::File(Descriptor file) : file_(std::move(file)) {
  struct {
    char magic[8];
    uint32_t version;
    uint32_t entries;
  } start{};
  struct stat status{};
  if (pread(file_.get(), &start, sizeof start, 0) != sizeof start || fstat(file_.get(), &status) != 0 ||
      kMagic != std::string_view(start.magic, sizeof start.magic)) {
    throw FormatError("not a live file");
  }
  if (start.version > kVersion) {
    throw FormatError("format version " + std::to_string(start.version) + " needs a newer hangtrace");
  }
  if (start.entries > kMaxEntries) throw FormatError("corrupt: too many entries");
  const size_t size = View::size(start.entries);
  if (static_cast<size_t>(status.st_size) < size) throw FormatError("truncated");
  mapping_ = Mapping(mmap(nullptr, size, PROT_READ, MAP_SHARED, file_.get(), 0), size);
  if (!mapping_) throw FormatError("cannot be mapped");
  view_ = View(mapping_.get(), start.entries);
  if (static_cast<int64_t>(view_.header().timeout) <= 0) throw FormatError("corrupt: no timeout");
}

std::optional<File> File::find(uint32_t pid, uint64_t instance) try {
  Descriptor file = open_in(open_private_folder(live_folder(), false), live_name(pid, instance));
  if (!file) return std::nullopt;
  return File(std::move(file));
} catch (const FormatError&) {
  return std::nullopt;
}

Duration File::pulse() const noexcept { return Duration(static_cast<int64_t>(view_.header().pulse.get())); }

Snapshot File::read(Depth depth) const {
  // Asked first, so that a process which exits cleanly in between is not taken for gone.
  const bool vanished = !held();
  Snapshot snapshot = live::read(view_, depth);
  snapshot.gone = vanished && !snapshot.exited;
  if (view_.header().pinned_elsewhere.get() != 0) {
    for (Membership& member : snapshot.memberships) member.uncounted = member.uncounted || member.captured;
  }
  return snapshot;
}

}  // namespace hangtrace::live
