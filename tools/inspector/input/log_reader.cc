// Reads a job's log, which may be compressed with gzip, from a file or a pipe.
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "dump/log/scanner.h"
#include "dump/report/words.h"
#include "tools/inspector/input/readers.h"

namespace hangtrace::inspector {
namespace {

constexpr unsigned kChunk = 1 << 16;

// A folder of logs may also hold checkpoints, which take long to search. One random byte in eleven is a
// control that no terminal output has.
bool is_binary(std::string_view start) {
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) return false;
  const auto controls = std::ranges::count_if(start, [](unsigned char byte) {
    return byte != 0 && byte < ' ' && byte != '\x1b' && (byte < '\a' || byte > '\r');
  });
  return static_cast<size_t>(controls) > kChunk / 32;
}

// How many lines were skipped, and why; empty if none were.
std::string skipped_lines(const Log& log) {
  std::string text;
  if (log.damaged != 0)
    text = counted(log.damaged, "line") + " of hangtrace's, cut short or mixed with other output";
  if (log.too_new != 0)
    text += fmt::format("{}{} that only a newer hangtrace can read", text.empty() ? "" : "; ",
                        counted(log.too_new, "line"));
  return text;
}

Reading read_log(InputFile& file, Want /*want*/) {
  const bool stream = file.stream;
  if (!stream && !file.regular) throw FormatError("not a regular file");
  const int descriptor = file.descriptor.release();
  if (!stream) lseek(descriptor, 0, SEEK_SET);
  fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) & ~O_NONBLOCK);
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> input(gzdopen(descriptor, "rb"), &gzclose);
  if (!input) throw std::bad_alloc();
  LogScanner scanner;
  std::string chunk(kChunk, '\0');
  for (bool first = true;; first = false) {
    const int size = gzread(input.get(), chunk.data(), kChunk);
    int status = Z_OK;
    gzerror(input.get(), &status);
    // The lines that take back earlier ones may be in the part that cannot be read.
    if (size < 0) throw FormatError(status == Z_ERRNO ? std::strerror(errno) : "corrupt gzip data");
    if (size == 0) break;
    const std::string_view bytes(chunk.data(), static_cast<size_t>(size));
    if (first && !stream && is_binary(bytes))
      throw FormatError("not a hangtrace dump, nor text; if it is a compressed log, unpack it first");
    scanner.feed(bytes);
  }
  Log log = std::move(scanner).finish();
  const std::string skipped = skipped_lines(log);
  if (!log.snapshots.empty()) return {std::move(log.snapshots), skipped, false, true, log.lost_a_wait};
  throw FormatError(
      !skipped.empty() ? skipped
      : stream         ? "it has no `hangtrace: stuck:` line; ranks print those on standard error"
               : "not a hangtrace dump, nor a log with a `hangtrace: stuck:` line; the dumps behind a "
                 "report are in the job's HANGTRACE_DIR");
}

}  // namespace

constexpr Reader kLogReader{"logs", [](const InputFile& /*file*/) { return true; }, read_log};

}  // namespace hangtrace::inspector
