#include "dump/log/plain_text.h"

#include <cstring>

namespace hangtrace {

void PlainText::append(std::string_view bytes, std::string& text) {
  constexpr char kEscape = '\x1b';
  if (escape_ == Escape::None && bytes.find('\0') == std::string_view::npos &&
      bytes.find(kEscape) == std::string_view::npos) {
    text += bytes;
    return;
  }
  for (const char byte : bytes) {
    if (byte == '\0') continue;
    if (byte == kEscape) {
      escape_ = Escape::Begun;
    } else if (escape_ == Escape::Begun && byte == '[') {
      escape_ = Escape::Sequence;
    } else if (escape_ == Escape::Sequence && byte >= ' ' && byte <= '~') {
      if (byte >= '@') escape_ = Escape::None;
    } else {
      escape_ = Escape::None;
      text += byte;
    }
  }
}

size_t search_from(std::string_view text, std::string_view wanted, size_t from) {
  if (text.empty()) return std::string_view::npos;
  const void* found = memmem(text.data() + from, text.size() - from, wanted.data(), wanted.size());
  return found != nullptr ? static_cast<size_t>(static_cast<const char*>(found) - text.data())
                          : std::string_view::npos;
}

}  // namespace hangtrace
