// The kinds of file that the inspector reads. Adding one is a Reader, and a row in readers.cc.
#pragma once

#include "tools/inspector/input/origin.h"

namespace hangtrace::inspector {

struct InputFile {
  std::string path;
  Descriptor descriptor;
  std::string start;  // the first bytes, which have been read from it; none of a stream's
  bool regular = false;
  bool stream = false;  // it can be read only once
};

// It has one of the two ways to read. All three functions may block as the file system does.
struct Reader {
  std::string_view name;  // of its files, for a user
  bool (*owns)(const InputFile& file);
  // For a file that stands by itself. Runs on any thread, and throws FormatError.
  Reading (*read)(InputFile& file, Want want) = nullptr;
  // For files that mean little without each other, and that are read only where there is no other evidence.
  // Adds "PATH: why" to `skipped` for each that it cannot use.
  std::unique_ptr<Origin> (*read_together)(std::vector<std::string> paths,
                                           std::vector<std::string>& skipped) = nullptr;
};

extern const Reader kFlightRecorderReader;
extern const Reader kLogReader;

// Hands the file to the first reader that owns it. Safe from any thread.
Reading read_input(const std::string& path, Want want);

// Whether it is a pipe, or "-" for standard input.
bool is_stream(const std::string& path);

}  // namespace hangtrace::inspector
