// Reads a job's log: hangtrace's own lines, and what other tools have printed.
#include <fmt/format.h>

#include <algorithm>

#include "dump/log/scanner.h"
#include "dump/report/words.h"
#include "tools/inspector/input/foreign.h"
#include "tools/inspector/input/readers.h"

namespace hangtrace::inspector {
namespace {

// A folder of logs may also hold checkpoints, which take long to search. One random byte in eleven is a
// control that no terminal output has.
bool is_binary(std::string_view start) {
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) return false;
  const auto controls = std::ranges::count_if(start, [](unsigned char byte) {
    return byte != 0 && byte < ' ' && byte != '\x1b' && (byte < '\a' || byte > '\r');
  });
  return static_cast<size_t>(controls) > std::max<size_t>(start.size() / 32, 64);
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
  if ((!file.stream || file.depth != 0) && is_binary(file.start))
    throw FormatError("not a hangtrace dump, nor text");
  LogScanner own;
  printed::Scanner others;
  file.read_all([&](std::string_view bytes) {
    own.feed(bytes);
    others.feed(bytes);
  });
  Log log = std::move(own).finish();
  Reading reading{std::move(log.snapshots), skipped_lines(log), false, true, log.lost_a_wait};
  if (printed::Extract extract = std::move(others).finish(); !extract.empty()) {
    reading.foreign.logs.emplace_back(file.path, std::move(extract));
  } else if (reading.snapshots.empty() && reading.problem.empty()) {
    reading.problem = nothing_to_go_on(file.stream);
  }
  return reading;
}

}  // namespace

constexpr Reader kLogReader{[](const InputFile& /*file*/) { return true; }, read_log};

}  // namespace hangtrace::inspector
