// What an output stream can show: whether it is a terminal, how large, and whether in colour.
#pragma once

#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>
#include <string_view>

namespace hangtrace::inspector {

// In characters.
struct TerminalSize {
  size_t columns = 0;
  size_t rows = 0;
};

bool is_terminal(std::FILE* stream);
// Whether it is a terminal that obeys escape sequences, and so can be redrawn.
bool takes_escapes(std::FILE* stream);
// As of now. Nothing unless it is a terminal, and 80 by 24 for one that does not tell.
std::optional<TerminalSize> terminal_size(std::FILE* stream);

enum class Style : uint8_t { Plain, Strong, Faint, Good, Warning, Bad, Accent };

// Colours text for one stream, if that takes escapes and NO_COLOR is unset or empty.
class Paint {
 public:
  Paint() = default;  // never colours
  explicit Paint(std::FILE* stream);

  // Pad the text first, as the escapes take no columns. Names from dumps must be printable() already.
  [[nodiscard]] std::string operator()(Style style, std::string_view text) const;

 private:
  bool colours_ = false;
};

}  // namespace hangtrace::inspector
