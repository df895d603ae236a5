// Another process's live file, on this machine.
#pragma once

#include <optional>

#include "dump/format/codec.h"
#include "dump/live/links.h"
#include "dump/live/reader.h"

namespace hangtrace::live {

// Of /dev/shm. NCCL and data loaders need it too, and a container may have only 64 MiB.
constexpr uint64_t kLeftForTheJob = uint64_t{256} << 20;

// Whether the file's writer exists. It holds a lock for as long as it does, which tells the truth across
// pid namespaces, zombies and forked children.
bool is_held(const Descriptor& file) noexcept;

constexpr Depth depth_for(Want want) noexcept { return want == Want::State ? Depth::State : Depth::Full; }

// The dump that a process saved beside its live file when it last took its stacks.
std::optional<Snapshot> read_kept(const Header& header, Want want);

// Safe from any thread. It never waits for the writer.
class File {
 public:
  // Throws FormatError. It keeps no descriptor.
  explicit File(const Descriptor& file);
  // Empty if the process is on another machine, has ended cleanly or has no live file.
  static std::optional<File> find(uint32_t pid, uint64_t instance);
  // With a mailbox that can be written. Empty if it has none, or none yet.
  static std::optional<File> open_neighbour(const Descriptor& folder, const std::string& name);

  [[nodiscard]] bool held() const noexcept {
    return held_ && (mailbox_ == nullptr || !mailbox_->has_ended());
  }
  [[nodiscard]] const View& view() const noexcept { return view_; }
  [[nodiscard]] Snapshot read(Depth depth, Bookmark* bookmark = nullptr) const;

 private:
  Mapping mapping_;
  View view_;
  Mailbox* mailbox_ = nullptr;  // and with it the links
  bool held_;
};

}  // namespace hangtrace::live
