// The modules of this process as the kernel maps them. The loader is never asked, since the thread that hangs
// may hold its lock, so a module may be unloaded at any moment and is read through `read_memory` only.
#pragma once

#include <string>
#include <vector>

#include "dump/format/snapshot.h"

namespace hangtrace {

struct AddressRange {
  uint64_t begin = 0;
  uint64_t end = 0;

  bool contains(uint64_t address) const noexcept { return address >= begin && address < end; }
};

struct Image {
  Module module;
  AddressRange extent;  // of all its segments
  uint64_t bias = 0;
  uint64_t eh_frame_hdr = 0;  // an address, or 0
  AddressRange dynamic;
  bool main = false;  // the executable
};

class Images {
 public:
  Images();

  // The image that has code at this address, or null.
  const Image* with_code_at(uint64_t address) const noexcept;
  // Whether an image has code or data at this address.
  bool contain(uint64_t address) const noexcept;
  // The image whose segments span this address, or null.
  const Image* around(uint64_t address) const noexcept;
  // Goes by the build id where there is one, because the loader and the kernel spell paths differently.
  const Image* find(const Module& module) const noexcept;

 private:
  struct Code {
    AddressRange range;
    size_t image;
  };

  std::vector<Image> images_;  // ascending
  std::vector<Code> code_;     // ascending
  std::vector<AddressRange> mapped_;
};

// Names each frame that lies within one of the image's dynamic symbols, in one pass over them.
void name_functions(const Image& image, std::vector<Frame*> frames);

}  // namespace hangtrace
