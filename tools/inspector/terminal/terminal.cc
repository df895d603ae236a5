#include "tools/inspector/terminal/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>

namespace hangtrace::inspector {
namespace {

constexpr TerminalSize kUsualSize{80, 24};

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Only the basic colours, which the user's theme keeps legible on its background.
std::string_view escape(Style style) {
  switch (style) {
    case Style::Plain:
      break;
    case Style::Strong:
      return "\033[1m";
    case Style::Faint:
      return "\033[2m";
    case Style::Good:
      return "\033[32m";
    case Style::Warning:
      return "\033[33m";
    case Style::Bad:
      return "\033[1;31m";
    case Style::Accent:
      return "\033[36m";
  }
  return "";
}

}  // namespace

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) == 1; }

bool takes_escapes(std::FILE* stream) { return is_terminal(stream) && variable("TERM") != "dumb"; }

std::optional<TerminalSize> terminal_size(std::FILE* stream) {
  if (!is_terminal(stream)) return std::nullopt;
  winsize size{};
  if (ioctl(fileno(stream), TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0)
    return kUsualSize;
  return TerminalSize{size.ws_col, size.ws_row};
}

Paint::Paint(std::FILE* stream) : colours_(takes_escapes(stream) && variable("NO_COLOR").empty()) {}

std::string Paint::operator()(Style style, std::string_view text) const {
  if (!colours_ || style == Style::Plain || text.empty()) return std::string(text);
  return std::string(escape(style)).append(text).append("\033[0m");
}

}  // namespace hangtrace::inspector
