#include "tools/inspector/input/readers.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "dump/format/names.h"
#include "dump/live/file.h"

namespace hangtrace::inspector {
namespace {

constexpr std::string_view kStandardInput = "-";
constexpr size_t kStartSize = 4096;

constexpr Reader kLiveFileReader{
    "live files", [](const InputFile& file) { return !file.stream && file.path.ends_with(kLiveSuffix); },
    [](InputFile& file, Want want) {
      return Reading::of(live::File(file.descriptor).read(live::depth_for(want)), true);
    }};

constexpr Reader kDumpReader{
    "dumps", [](const InputFile& file) { return !file.stream && begins_as_a_dump(file.start); },
    [](InputFile& file, Want want) {
      return Reading{read_dump(file.descriptor, want, std::move(file.start)).snapshots};
    }};

// A log may begin with anything, so its reader comes last and owns the rest.
constexpr const Reader* kReaders[] = {&kLiveFileReader, &kDumpReader, &kFlightRecorderReader, &kLogReader};

// A named pipe that nobody writes must not block the opening.
InputFile open_input(const std::string& path) {
  InputFile file{path,
                 Descriptor(path == kStandardInput ? dup(STDIN_FILENO)
                                                   : open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC))};
  struct stat status{};
  if (!file.descriptor || fstat(file.descriptor.get(), &status) != 0) throw FormatError(std::strerror(errno));
  file.stream = path == kStandardInput || S_ISFIFO(status.st_mode);
  file.regular = S_ISREG(status.st_mode);
  if (!file.stream && !read_up_to(file.descriptor, kStartSize, file.start))
    throw FormatError(std::strerror(errno));
  return file;
}

}  // namespace

Reading read_input(const std::string& path, Want want) try {
  InputFile file = open_input(path);
  const Reader* reader = *std::ranges::find_if(kReaders, [&](const Reader* one) { return one->owns(file); });
  return reader->read != nullptr ? reader->read(file, want) : Reading{.together = reader};
} catch (const FormatError& error) {
  return {.problem = error.what()};
}

bool is_stream(const std::string& path) {
  std::error_code error;
  return path == kStandardInput || std::filesystem::is_fifo(path, error);
}

}  // namespace hangtrace::inspector
