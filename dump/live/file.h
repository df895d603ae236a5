// Another process's live file, on this machine.
#pragma once

#include <optional>

#include "dump/format/codec.h"
#include "dump/live/reader.h"

namespace hangtrace::live {

// Of /dev/shm. NCCL and data loaders need it too, and a container may have only 64 MiB.
constexpr uint64_t kLeftForTheJob = uint64_t{256} << 20;

// Whether the file's writer exists. It holds a lock for as long as it does, which tells the truth across
// pid namespaces, zombies and forked children.
bool is_held(const Descriptor& file) noexcept;

constexpr Depth depth_for(Want want) noexcept { return want == Want::State ? Depth::State : Depth::Full; }

// Safe from any thread. It never waits for the writer.
class File {
 public:
  // Throws FormatError.
  explicit File(Descriptor file);
  // Empty if the process is on another machine, has ended cleanly or has no live file.
  static std::optional<File> find(uint32_t pid, uint64_t instance);

  [[nodiscard]] bool held() const noexcept { return is_held(file_); }
  [[nodiscard]] Duration pulse() const noexcept;
  [[nodiscard]] bool exited() const noexcept { return view_.header().exited.get() != 0; }
  [[nodiscard]] Snapshot read(Depth depth) const;

 private:
  Descriptor file_;
  Mapping mapping_;
  View view_;
};

}  // namespace hangtrace::live
