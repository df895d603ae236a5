// A section of a dump, which may be too large to hold at once.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace hangtrace {

// hash_bytes() of bytes that come in pieces.
class Checksum {
 public:
  explicit Checksum(size_t size) : hash_(size) {}

  void add(std::string_view piece);
  [[nodiscard]] uint64_t value() const noexcept;

 private:
  uint64_t hash_;
  std::string rest_;  // less than a word
};

// Reads a section field by field. Its functions throw FormatError.
class SectionReader {
 public:
  // Adds to `bytes` until that has `size`, or there are no more.
  using Fill = std::function<void(size_t size, std::string& bytes)>;
  struct Field {
    uint32_t number = 0;
    bool has_length = false;
    size_t header = 0;  // its tag and length
    size_t size = 0;    // with the header
  };

  SectionReader(Fill fill, size_t size) : fill_(std::move(fill)), unread_(size), checksum_(size) {}

  [[nodiscard]] size_t left() const noexcept { return unread_ + held_.size() - taken_; }
  // The next one, which must end within `limit` bytes. It is not taken.
  Field peek(size_t limit);
  // Valid until the next call.
  std::string_view take(size_t size);
  // Reads whatever is left.
  void verify(uint64_t checksum);

 private:
  std::string_view hold(size_t size);

  Fill fill_;
  size_t unread_;
  Checksum checksum_;
  std::string held_;
  size_t taken_ = 0;  // of those
};

}  // namespace hangtrace
