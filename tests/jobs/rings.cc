// A job that looks into its own live file, to compare the ring in GPU memory with its pinned copy.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <stdexcept>
#include <vector>

#include "dump/base/files.h"
#include "dump/format/names.h"
#include "dump/live/layout.h"
#include "tests/jobs/kit.h"

namespace hangtrace::jobs {
namespace {

live::View map_own_live_file() {
  for (const auto& entry : std::filesystem::directory_iterator(live_folder())) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(std::to_string(getpid()) + "-") || !name.ends_with(kLiveSuffix)) continue;
    const Descriptor file(open(entry.path().c_str(), O_RDONLY));
    void* base = mmap(nullptr, entry.file_size(), PROT_READ, MAP_SHARED, file.get(), 0);
    if (base != MAP_FAILED) return {base, static_cast<const live::Header*>(base)->entries};
  }
  throw std::runtime_error("no live file");
}

// Says "device SEQUENCE TIME pinned SEQUENCE TIME" for each entry that either copy has.
void read_back_the_ring(const Rank& self) {
  self.warm_up();
  for (int step = 0; step < 20; ++step) self.all_reduce();
  self.synchronize();
  const live::View view = map_own_live_file();
  CUdevice device{};
  check(cuCtxGetDevice(&device));
  std::vector<live::RingEntry> ring(view.ring_size() / sizeof(live::RingEntry));
  check(cuMemcpyDtoH(ring.data(), view.header().devices[device].ring.get(), view.ring_size()));
  const auto text = [](const live::RingEntry& entry) {
    return std::to_string(entry.sequence) + " " + std::to_string(entry.time);
  };
  for (size_t i = 0; i < ring.size(); ++i) {
    const live::RingEntry pinned = live::peek(view.ring()[i]);
    if (ring[i].sequence != 0 || pinned.sequence != 0)
      say("device " + text(ring[i]) + " pinned " + text(pinned));
  }
  check(ncclCommDestroy(self.comm));
}

}  // namespace

Jobs ring_jobs() { return {{"read_back_the_ring", read_back_the_ring}}; }

}  // namespace hangtrace::jobs
