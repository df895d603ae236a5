// The limits on what one compressed file or archive may unpack to.
#pragma once

#include <array>

#include "tools/inspector/input/readers.h"

namespace hangtrace::inspector {

// It refuses the outermost file, and not only the one inside it that is being read.
class PastALimit : public FormatError {
 public:
  using FormatError::FormatError;
};

// Each function may throw PastALimit.
class Unpacking {
 public:
  enum class Inside : uint8_t { Alone, Entry, Unwanted };

  // Runs `unpack` under the limits of the outermost file, which may be this one.
  static Reading run(InputFile& file, const std::function<Reading()>& unpack);

  // Reads a file that is inside `outer` whole, since it cannot be read again. `size` is what `outer` says of
  // it, or 0.
  Reading read_inside(const InputFile& outer, std::string path, uint64_t size, const InputFile::More& more,
                      Inside inside = Inside::Alone);
  // Counts bytes that stay in memory.
  void hold(uint64_t size);

 private:
  static constexpr size_t kMaxDepth = 6;

  void expand(size_t depth, uint64_t size);

  uint64_t packed_ = 0;
  std::array<uint64_t, kMaxDepth> expanded_{};  // by depth
  uint64_t held_ = 0;
  size_t files_ = 0;
};

}  // namespace hangtrace::inspector
