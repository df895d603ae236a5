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

File::File(const Descriptor& file) : held_(is_held(file)) {
  struct {
    char magic[8];
    uint32_t version;
    uint32_t entries;
  } start{};
  struct stat status{};
  if (pread(file.get(), &start, sizeof start, 0) != sizeof start || fstat(file.get(), &status) != 0 ||
      kMagic != std::string_view(start.magic, sizeof start.magic)) {
    throw FormatError("not a live file");
  }
  if (start.version > kVersion) {
    throw FormatError("format version " + std::to_string(start.version) + " needs a newer hangtrace");
  }
  if (start.entries > kMaxEntries) throw FormatError("corrupt: too many entries");
  const size_t records = View::size(start.entries);
  if (static_cast<size_t>(status.st_size) < records) throw FormatError("truncated");
  const size_t size =
      static_cast<size_t>(status.st_size) >= file_size(start.entries) ? file_size(start.entries) : records;
  mapping_ = Mapping(mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0), size);
  if (!mapping_) throw FormatError("cannot be mapped");
  madvise(mapping_.get(), size, MADV_DONTFORK);
  view_ = View(mapping_.get(), start.entries);
  if (size > records) mailbox_ = &mailbox_of(view_);
  if (static_cast<int64_t>(view_.header().timeout) <= 0) throw FormatError("corrupt: no timeout");
}

std::optional<File> File::find(uint32_t pid, uint64_t instance) try {
  const Descriptor file = open_in(open_private_folder(live_folder(), false), live_name(pid, instance));
  if (!file) return std::nullopt;
  return File(file);
} catch (const FormatError&) {
  return std::nullopt;
}

std::optional<File> File::open_neighbour(const Descriptor& folder, const std::string& name) try {
  const Descriptor descriptor(
      openat(folder.get(), name.c_str(), O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!descriptor) return std::nullopt;
  File file(descriptor);
  const bool ready = file.mailbox_ != nullptr && file.mailbox_->ready.get() != 0;
  if (!ready || mprotect(file.mailbox_, kMailboxSize, PROT_READ | PROT_WRITE) != 0) return std::nullopt;
  return file;
} catch (const FormatError&) {
  return std::nullopt;
}

std::optional<Snapshot> read_kept(const Header& header, Want want) {
  const Descriptor folder = open_private_folder(live_folder(), false);
  std::optional<Dump> dump =
      try_to_read(open_in(folder, live_name(header.pid, header.instance, kHangSuffix)), want);
  return dump ? std::optional(std::move(dump->snapshots.front())) : std::nullopt;
}

Snapshot File::read(Depth depth, Bookmark* bookmark) const {
  // Asked first, so that a process which exits cleanly in between is not taken for gone.
  const bool ended = !held();
  Snapshot snapshot = live::read(view_, depth, {.bookmark = bookmark, .vanished = ended, .foreign = true});
  snapshot.gone = ended && !snapshot.exited;
  if (mailbox_ != nullptr) read_mailbox(*mailbox_, snapshot);
  if (mailbox_ != nullptr && depth != Depth::Summary) read_links(links_of(view_), snapshot);
  if (view_.header().pinned_elsewhere.get() != 0) {
    for (Membership& member : snapshot.memberships) member.uncounted = member.uncounted || member.captured;
  }
  return snapshot;
}

}  // namespace hangtrace::live
