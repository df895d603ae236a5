// hangtrace stragglers [--json] [--threshold MS] [--rows N] [--job JOB] PATH...
#include "tools/cli/options.h"
#include "tools/cli/verbs.h"
#include "tools/stragglers/run.h"

namespace hangtrace::cli {

void add_stragglers(CLI::App& app) {
  CLI::App* verb =
      app.add_subcommand("stragglers", "Find the ranks that others wait for, and give bandwidths");
  verb->footer(
      "The last rank to reach a collective spends the least time in it, so each rank's own GPU times tell\n"
      "who was late. Time that a rank spent waiting in other NCCL calls is not held against it.\n"
      "HANGTRACE_MARKS=all times every launch, auto some, and off none. The times are in the dumps of a job\n"
      "that has exited or reported a hang, and in the live files of the ranks on this machine.\n"
      "Exits 0 whatever it finds, and 2 if nothing can be read.\n"
      "Example: hangtrace stragglers $HANGTRACE_DIR");
  auto options = std::make_shared<stragglers::Options>();
  add_selection(*verb, options->selection);
  CLI::Option* json = verb->add_flag("--json", options->json, "Print the findings as JSON");
  verb->add_option("--threshold", options->threshold_ms, "Ignore delays below this many milliseconds")
      ->type_name("MS")
      ->check(number_of("milliseconds", 0, 1e9))
      ->capture_default_str();
  verb->add_option("--rows", options->rows, "Print at most this many rows of each table")
      ->type_name("N")
      ->check(CLI::Range(1, 1 << 24).description(""))
      ->capture_default_str()
      ->excludes(json);
  verb->callback([options] { stragglers::run(*options); });
}

}  // namespace hangtrace::cli
