// hangtrace diff [--comm ID] [--context N] [--latest] [--json] [--job JOB] PATH... [RANK [RANK]]
#include "tools/inspector/verbs/diff/diff.h"

#include "tools/inspector/verbs/options.h"
#include "tools/inspector/verbs/verbs.h"

namespace hangtrace::inspector {

void add_diff(CLI::App& app) {
  CLI::App* verb = app.add_subcommand("diff", "Align two ranks' histories around their first disagreement");
  verb->footer(
      "Up to two ranks may follow the paths. By default a culprit is compared with a typical rank.\n"
      "Exits 0 whether or not they disagree.\n"
      "Example: hangtrace diff $HANGTRACE_DIR 137 0");
  auto options = std::make_shared<history::DiffOptions>();
  add_selection(*verb, options->selection);
  verb->add_option("--comm", options->communicator,
                   "Only this communicator, by its name, its id or the start of that")
      ->type_name("ID");
  verb->add_option("--context", options->context,
                   "Rows to show before and after the disagreement (default: " +
                       std::to_string(options->context) + ")")
      ->check(CLI::Range(0, std::numeric_limits<int>::max()).description(""))
      ->type_name("N");
  verb->add_flag("--latest", options->latest, "Use the ranks' newest dumps, not those saved for the report");
  verb->add_flag("--json", options->json, "Print JSON");
  verb->callback([options] { history::diff(*options); });
}

}  // namespace hangtrace::inspector
