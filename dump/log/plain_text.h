// Takes out of a log what a terminal would not show.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace hangtrace {

// Drops colour codes, and NUL bytes, which also turns the ASCII in UTF-16 into plain ASCII. The log may be
// split anywhere.
class PlainText {
 public:
  void append(std::string_view bytes, std::string& text);

 private:
  enum class Escape : uint8_t { None, Begun, Sequence };

  Escape escape_ = Escape::None;
};

// As find(), and several times as fast.
size_t search_from(std::string_view text, std::string_view wanted, size_t from = 0);

}  // namespace hangtrace
