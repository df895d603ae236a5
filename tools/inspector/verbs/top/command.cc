// hangtrace top [--interval SECONDS] [--once | --count N] [--json] [--job JOB] PATH...
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <thread>

#include "dump/report/words.h"
#include "tools/inspector/input/readers.h"
#include "tools/inspector/verbs/options.h"
#include "tools/inspector/verbs/top/frame.h"
#include "tools/inspector/verbs/top/live_view.h"
#include "tools/inspector/verbs/top/watcher.h"
#include "tools/inspector/verbs/verbs.h"

namespace hangtrace::inspector {
namespace top {
namespace {

struct Options {
  Selection selection;
  double interval_s = 2;
  std::optional<int64_t> count;  // 0 for no end
  bool json = false;
};

constexpr TerminalSize kPage{.columns = 200, .rows = 60};

std::string page_text(Board board) {
  board.skipped.clear();  // standard error has them
  size_t first = 0;
  return painted_lines(frame_lines(board, {terminal_size(stdout).value_or(kPage).columns, kPage.rows}, first),
                       Paint(stdout));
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
    } catch (const Refusal& refusal) {
      if (frame == count && !printed) throw;
      fmt::print(stderr, "hangtrace: {}\n", printable(refusal.what()));
    }
    if (std::fflush(stdout) != 0) throw Refusal("cannot write to standard output");
    if (frame == count) return;
    std::this_thread::sleep_until(next);
  }
}

void run(const Options& options) {
  if (std::isnan(options.interval_s)) throw Refusal("--interval must be a number");
  const auto interval = std::chrono::round<Duration>(std::chrono::duration<double>(options.interval_s));
  const bool live = !options.count && !options.json && takes_escapes(stdout);
  const int64_t count = options.count.value_or(1);
  if ((live || count != 1) && std::ranges::any_of(options.selection.paths, is_stream))
    throw Refusal("a pipe can be read only once; use --once");
  if (live) run_live_view(options.selection, interval);
  print_frames(options, count, interval);
}

}  // namespace
}  // namespace top

void add_top(CLI::App& app) {
  CLI::App* verb = app.add_subcommand("top", "Watch a running job's ranks and communicators, worst first");
  verb->footer(
      "On a terminal it fills the screen and waits for a job if there is none; q quits, and the arrow and\n"
      "page keys scroll the ranks. Otherwise, or with --json, it prints one frame unless --count says more.\n"
      "A rate takes two snapshots, and ranks on other machines send one every eighth of their timeout.\n"
      "Exits 0 whatever the verdict, and 2 if no frame could be printed.\n"
      "Example: hangtrace top $HANGTRACE_DIR");
  auto options = std::make_shared<top::Options>();
  add_selection(*verb, options->selection);
  verb->add_option("--interval", options->interval_s, "Seconds between frames")
      ->type_name("SECONDS")
      ->check(number_of("seconds", 0.05, 86400))
      ->capture_default_str();
  CLI::Option* count = verb->add_option_function<int64_t>(
                               "--count", [options](int64_t frames) { options->count = frames; },
                               "Print this many frames one below the other; 0 for no end")
                           ->type_name("N")
                           ->check(CLI::Range(0, 1 << 30).description(""));
  verb->add_flag_callback(
          "--once", [options] { options->count = 1; }, "The same as --count 1")
      ->excludes(count);
  verb->add_flag("--json", options->json, "Print each frame as one line of JSON");
  verb->callback([options] { top::run(*options); });
}

}  // namespace hangtrace::inspector
