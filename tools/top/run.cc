#include "tools/top/run.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <thread>

#include "dump/report/words.h"
#include "tools/cli/log_input.h"
#include "tools/cli/verbs.h"
#include "tools/top/frame.h"
#include "tools/top/live_view.h"
#include "tools/top/watcher.h"

namespace hangtrace::top {
namespace {

constexpr cli::TerminalSize kPage{.columns = 200, .rows = 60};

std::string page_text(Board board) {
  board.skipped.clear();  // standard error has them
  const cli::Paint paint(stdout);
  size_t first = 0;
  std::string text;
  for (const Line& line :
       frame_lines(board, {cli::terminal_size(stdout).value_or(kPage).columns, kPage.rows}, first))
    text += paint(line.style, line.text) + "\n";
  return text;
}

// A look that fails is named and takes a frame's turn, so that a long watch outlasts a store's restart.
void print_frames(const Options& options, int64_t count, Duration interval) {
  Watcher watcher(options.selection);
  bool printed = false;
  for (int64_t frame = 1;; ++frame) {
    const auto next = std::chrono::steady_clock::now() + interval;
    try {
      const Board board = watcher.look();
      fmt::print("{}", options.json ? frame_json(board) : (printed ? "\n" : "") + page_text(board));
      printed = true;
    } catch (const cli::Refusal& refusal) {
      if (frame == count && !printed) throw;
      fmt::print(stderr, "hangtrace: {}\n", printable(refusal.what()));
    }
    if (std::fflush(stdout) != 0) throw cli::Refusal("cannot write to standard output");
    if (frame == count) return;
    std::this_thread::sleep_until(next);
  }
}

}  // namespace

void run(const Options& options) {
  if (std::isnan(options.interval_s)) throw cli::Refusal("--interval must be a number");
  const auto interval = std::chrono::round<Duration>(std::chrono::duration<double>(options.interval_s));
  const bool live = !options.count && !options.json && cli::takes_escapes(stdout);
  const int64_t count = options.count.value_or(1);
  if ((live || count != 1) && std::ranges::any_of(options.selection.paths, cli::is_stream))
    throw cli::Refusal("a pipe can be read only once; use --once");
  if (live) run_live_view(options.selection, interval);
  print_frames(options, count, interval);
}

}  // namespace hangtrace::top
