#include "tools/inspector/input/readers.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "dump/format/names.h"
#include "dump/live/file.h"
#include "tools/inspector/input/unpacking.h"

namespace hangtrace::inspector {
namespace {

constexpr std::string_view kStandardInput = "-";
constexpr size_t kStartSize = 4096;
constexpr size_t kPieceSize = 1 << 16;

[[noreturn]] void fail_with_errno() { throw FormatError(std::strerror(errno)); }

// A file that is inside another is copied into memory. The position is after `start`.
const Descriptor& descriptor_of(InputFile& file) {
  if (file.descriptor) return file.descriptor;
  Descriptor copy(memfd_create("hangtrace", MFD_CLOEXEC));
  file.read_all([&](std::string_view bytes) {
    file.unpacking->hold(bytes.size());
    if (!copy || !write_all(copy.get(), bytes)) fail_with_errno();
  });
  lseek(copy.get(), static_cast<off_t>(file.start.size()), SEEK_SET);
  return file.descriptor = std::move(copy);
}

constexpr Reader kLiveFileReader{[](const InputFile& file) {
                                   return file.depth != 0 ? file.start.starts_with(live::kMagic)
                                                          : !file.stream && file.path.ends_with(kLiveSuffix);
                                 },
                                 [](InputFile& file, Want want) {
                                   return Reading::of(
                                       live::File(descriptor_of(file)).read(live::depth_for(want)), true);
                                 }};

constexpr Reader kDumpReader{
    [](const InputFile& file) { return (!file.stream || file.depth != 0) && begins_as_a_dump(file.start); },
    [](InputFile& file, Want want) {
      return Reading{read_dump(descriptor_of(file), want, file.start).snapshots};
    }};

// A log may begin with anything, so its reader comes last and owns the rest.
constexpr const Reader* kReaders[] = {&kGzipReader, &kArchiveReader,        &kLiveFileReader,
                                      &kDumpReader, &kFlightRecorderReader, &kLogReader};

// A named pipe that nobody writes must not block the opening.
InputFile open_input(const std::string& path) {
  Descriptor opened(path == kStandardInput ? dup(STDIN_FILENO)
                                           : open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  struct stat status{};
  if (!opened || fstat(opened.get(), &status) != 0) fail_with_errno();
  const bool stream = path == kStandardInput || S_ISFIFO(status.st_mode);
  if (!stream && !S_ISREG(status.st_mode)) throw FormatError("not a regular file");
  if (stream) fcntl(opened.get(), F_SETFL, fcntl(opened.get(), F_GETFL) & ~O_NONBLOCK);
  const auto more = [number = opened.get()](std::span<char> buffer) {
    const ssize_t size = TEMP_FAILURE_RETRY(read(number, buffer.data(), buffer.size()));
    if (size < 0) fail_with_errno();
    return static_cast<size_t>(size);
  };
  return {.path = path, .more = more, .descriptor = std::move(opened), .regular = !stream, .stream = stream};
}

}  // namespace

void InputFile::read_all(const std::function<void(std::string_view)>& take) const {
  std::string piece(kPieceSize, '\0');
  take(start);
  while (const size_t size = more(piece)) take({piece.data(), size});
}

Reading read_input(InputFile file, Want want) {
  file.start.resize(kStartSize);
  size_t filled = 0;
  for (size_t size = 1; size != 0 && filled < kStartSize; filled += size)
    size = file.more(std::span(file.start).subspan(filled));
  file.start.resize(filled);
  return (*std::ranges::find_if(kReaders, [&](const Reader* one) { return one->owns(file); }))
      ->read(file, want);
}

Reading read_input(const std::string& path, Want want) try {
  return read_input(open_input(path), want);
} catch (const FormatError& error) {
  return {.problem = error.what()};
}

bool is_stream(const std::string& path) {
  std::error_code error;
  return path == kStandardInput || std::filesystem::is_fifo(path, error);
}

}  // namespace hangtrace::inspector
