// Live files. One is megabytes of zeros, so the input lists the other words: 4 bytes of index, 8 of value.
#include <sys/mman.h>
#include <unistd.h>

#include "dump/live/file.h"
#include "tests/fuzz/judge.h"

namespace hangtrace::fuzz {

void consume(std::string_view input) {
  constexpr size_t kWordSize = sizeof(uint64_t);
  const size_t size = live::file_size(16);
  Descriptor file(memfd_create("live", MFD_CLOEXEC));
  if (ftruncate(file.get(), static_cast<off_t>(size)) != 0) std::abort();
  for (uint32_t index = 0; input.size() >= sizeof index + kWordSize;
       input.remove_prefix(sizeof index + kWordSize)) {
    std::memcpy(&index, input.data(), sizeof index);
    if (pwrite(file.get(), input.data() + sizeof index, kWordSize,
               static_cast<off_t>(index * kWordSize % size)) < 0)
      std::abort();
  }
  const live::File opened(file);
  judge({opened.read(live::Depth::Full)});
  judge({opened.read(live::Depth::Summary)});
}

}  // namespace hangtrace::fuzz
