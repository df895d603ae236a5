// The kinds of file that the inspector reads. Adding one is a Reader, and a row in readers.cc.
#pragma once

#include "tools/inspector/input/origin.h"

namespace hangtrace::inspector {

class Unpacking;

struct InputFile {
  // Fills some of the buffer with the next bytes and says how many, 0 at the end. Throws FormatError.
  using More = std::function<size_t(std::span<char>)>;

  std::string path;
  More more;
  Descriptor descriptor{-1};  // none if it is inside another file
  std::string start;          // the first bytes, which have been taken from `more`
  bool regular = false;
  bool stream = false;             // it comes from a pipe
  Unpacking* unpacking = nullptr;  // if it is inside another file
  size_t depth = 0;                // inside how many

  // Passes on the bytes in pieces, from the start.
  void read_all(const std::function<void(std::string_view)>& take) const;
};

// Both functions run on any thread, and may block as the file system does.
struct Reader {
  bool (*owns)(const InputFile& file);
  Reading (*read)(InputFile& file, Want want);  // throws FormatError
};

extern const Reader kArchiveReader;
extern const Reader kFlightRecorderReader;
extern const Reader kGzipReader;
extern const Reader kLogReader;

// These hand the file to the first reader that owns it. Only the second throws, and then FormatError.
Reading read_input(const std::string& path, Want want);
Reading read_input(InputFile file, Want want);

// Whether it is a pipe, or "-" for standard input.
bool is_stream(const std::string& path);

}  // namespace hangtrace::inspector
