#include "tools/cli/log_input.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <memory>

#include "dump/format/codec.h"

namespace hangtrace::cli {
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

using Input = std::unique_ptr<gzFile_s, decltype(&gzclose)>;

// A named pipe that nobody writes must not block the opening.
Input open_log(const std::string& path) {
  const int file =
      path == kStandardInput ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (file < 0) throw FormatError(std::strerror(errno));
  fcntl(file, F_SETFL, fcntl(file, F_GETFL) & ~O_NONBLOCK);
  Input input(gzdopen(file, "rb"), &gzclose);
  if (!input) throw std::bad_alloc();
  return input;
}

}  // namespace

bool is_stream(const std::string& path) {
  std::error_code error;
  return path == kStandardInput || std::filesystem::is_fifo(path, error);
}

Log read_log(const std::string& path) {
  const bool stream = is_stream(path);
  std::error_code error;
  if (!stream && !std::filesystem::is_regular_file(path, error)) throw FormatError("not a regular file");
  const Input input = open_log(path);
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
  if (!log.snapshots.empty()) return log;
  const std::string skipped = skipped_lines(log);
  throw FormatError(
      !skipped.empty() ? skipped
      : stream         ? "it has no `hangtrace: stuck:` line; ranks print those on standard error"
               : "not a hangtrace dump, nor a log with a `hangtrace: stuck:` line; the dumps behind a "
                 "report are in the job's HANGTRACE_DIR");
}

std::string skipped_lines(const Log& log) {
  const auto lines = [](size_t count) { return fmt::format("{} {}", count, count == 1 ? "line" : "lines"); };
  std::string text;
  if (log.damaged != 0) text = lines(log.damaged) + " of hangtrace's, cut short or mixed with other output";
  if (log.too_new != 0)
    text += fmt::format("{}{} that only a newer hangtrace can read", text.empty() ? "" : "; ",
                        lines(log.too_new));
  return text;
}

}  // namespace hangtrace::cli
