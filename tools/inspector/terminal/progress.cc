#include "tools/inspector/terminal/progress.h"

#include <fmt/format.h>

#include <algorithm>

#include "tools/inspector/terminal/terminal.h"

namespace hangtrace::inspector {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kQuietFor = 250ms;
constexpr auto kBetweenDraws = 100ms;
constexpr size_t kWidth = 30;

bool hidden = false;

}  // namespace

void Progress::never_show() noexcept { hidden = true; }

Progress::Progress(std::string what, size_t total)
    : what_(std::move(what)),
      total_(total),
      possible_(!hidden && takes_escapes(stderr)),
      next_draw_(Clock::now() + kQuietFor) {}

Progress::~Progress() {
  if (shown_) std::fputs("\r\x1b[K", stderr);
}

void Progress::advance() {
  total_ = std::max(total_, ++done_);
  if (!possible_ || Clock::now() < next_draw_) return;
  next_draw_ = Clock::now() + kBetweenDraws;
  const std::string line = fmt::format("{} [{:<{}}] {} of {}", what_,
                                       std::string(done_ * kWidth / total_, '#'), kWidth, done_, total_);
  // A line that wraps cannot be drawn over.
  const size_t columns = terminal_size(stderr).value_or(TerminalSize{}).columns;
  std::fputs(fmt::format("\r{}\x1b[K", line.substr(0, std::max<size_t>(columns, 1) - 1)).c_str(), stderr);
  shown_ = true;
}

}  // namespace hangtrace::inspector
