// hangtrace top [--interval SECONDS] [--once | --count N] [--json] [--job JOB] PATH...
#include "tools/cli/options.h"
#include "tools/cli/verbs.h"
#include "tools/top/run.h"

namespace hangtrace::cli {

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

}  // namespace hangtrace::cli
