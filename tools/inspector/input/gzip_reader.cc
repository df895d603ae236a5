// gzip goes through zlib, which checks its sums and, unlike libarchive, is always there.
#include <zlib.h>

#include "tools/inspector/input/unpacking.h"

namespace hangtrace::inspector {
namespace {

// A file that is cut short just ends, as a log that is still being written does.
class Inflater {
 public:
  explicit Inflater(const InputFile& file) : file_(file), input_(file.start) {
    constexpr int kGzipOnly = MAX_WBITS + 16;
    if (inflateInit2(&stream_, kGzipOnly) != Z_OK) throw std::bad_alloc();
    offer(input_.size());
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  size_t read(std::span<char> buffer) {
    stream_.next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream_.avail_out = static_cast<uInt>(buffer.size());
    while (stream_.avail_out == buffer.size()) {
      if (stream_.avail_in == 0) {
        input_.resize(kInputSize);
        offer(file_.more(input_));
      }
      // Files may be joined, or padded.
      if (ended_ && (stream_.avail_in == 0 || *stream_.next_in != kFirstByte)) break;
      if (ended_) inflateReset(&stream_);
      const int status = inflate(&stream_, Z_NO_FLUSH);
      ended_ = status == Z_STREAM_END;
      if (status == Z_BUF_ERROR) break;
      // The lines that take back earlier ones may be in the part that cannot be read.
      if (status != Z_OK && !ended_) throw FormatError("corrupt gzip data");
    }
    return buffer.size() - stream_.avail_out;
  }

 private:
  static constexpr size_t kInputSize = 1 << 16;
  static constexpr Bytef kFirstByte = 0x1f;

  void offer(size_t size) {
    stream_.next_in = reinterpret_cast<Bytef*>(input_.data());
    stream_.avail_in = static_cast<uInt>(size);
  }

  const InputFile& file_;
  std::string input_;
  z_stream stream_{};
  bool ended_ = false;
};

Reading read_gzip(InputFile& file, Want /*want*/) {
  return Unpacking::run(file, [&] {
    Inflater inflater(file);
    return file.unpacking->read_inside(file, file.path, 0,
                                       [&](std::span<char> buffer) { return inflater.read(buffer); });
  });
}

}  // namespace

constexpr Reader kGzipReader{[](const InputFile& file) { return file.start.starts_with("\x1f\x8b"); },
                             read_gzip};

}  // namespace hangtrace::inspector
