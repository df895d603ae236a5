#include "tools/inspector/input/unpacking.h"

#include <fmt/format.h>
#include <sys/stat.h>

namespace hangtrace::inspector {
namespace {

// Real logs shrink to a fiftieth at most, so a large archive passes and a small one that unpacks without end
// does not.
constexpr uint64_t kExpandedAnyway = uint64_t{1} << 30;
constexpr uint64_t kExpandedForEachByte = 400;
constexpr uint64_t kMaxHeld = uint64_t{1} << 30;
constexpr size_t kMaxFiles = size_t{1} << 17;

}  // namespace

Reading Unpacking::run(InputFile& file, const std::function<Reading()>& unpack) {
  if (file.unpacking != nullptr) return unpack();
  Unpacking limits;
  file.unpacking = &limits;
  if (struct stat status{}; file.regular && fstat(file.descriptor.get(), &status) == 0) {
    limits.packed_ = static_cast<uint64_t>(status.st_size);
  } else {
    file.more = [&limits, more = file.more](std::span<char> buffer) {
      const size_t size = more(buffer);
      limits.packed_ += size;
      return size;
    };
  }
  Reading reading = unpack();
  file.unpacking = nullptr;
  reading.live = false;
  reading.complete = true;
  return reading;
}

void Unpacking::expand(size_t depth, uint64_t size) {
  const uint64_t limit = kExpandedAnyway + kExpandedForEachByte * packed_;
  if (size > limit - expanded_[depth])
    throw PastALimit(fmt::format("it expands past the limit of 1 GiB plus {} times its size; unpack it first",
                                 kExpandedForEachByte));
  expanded_[depth] += size;
}

void Unpacking::hold(uint64_t size) {
  if ((held_ += size) > kMaxHeld)
    throw PastALimit("it holds more than the limit of 1 GiB of dumps; unpack it first");
}

Reading Unpacking::read_inside(const InputFile& outer, std::string path, uint64_t size,
                               const InputFile::More& more, Inside inside) {
  if (outer.depth == kMaxDepth)
    throw PastALimit(fmt::format("it is packed more than the limit of {} times over", kMaxDepth));
  if (++files_ > kMaxFiles)
    throw PastALimit(fmt::format("it holds more than the limit of {} files; unpack it first", kMaxFiles));
  // It may be larger than it says. The size of a pipe is not known until it has been read.
  uint64_t counted = outer.stream ? 0 : size;
  expand(outer.depth, counted);
  uint64_t taken = 0;
  const auto count = [&](std::span<char> buffer) {
    const size_t got = more(buffer);
    taken += got;
    if (taken > counted) expand(outer.depth, taken - std::exchange(counted, taken));
    return got;
  };
  Reading reading;
  try {
    if (inside != Inside::Unwanted)
      reading = read_input({.path = std::move(path),
                            .more = count,
                            .stream = outer.stream,
                            .unpacking = this,
                            .depth = outer.depth + 1},
                           Want::Detail);
  } catch (const PastALimit&) {
    throw;
  } catch (const FormatError& error) {
    reading.problem = error.what();
  }
  // Whoever goes on to the next file unpacks the rest of this one.
  if (inside != Inside::Alone) InputFile{.more = count}.read_all([](std::string_view /*rest*/) {});
  return reading;
}

}  // namespace hangtrace::inspector
