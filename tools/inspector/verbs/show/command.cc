// hangtrace show [--rank N] [--comm ID] [--last N] [--latest] [--all-stacks] [--json] [--job JOB] PATH...
#include "tools/inspector/verbs/show/show.h"

#include "tools/inspector/verbs/options.h"
#include "tools/inspector/verbs/verbs.h"

namespace hangtrace::inspector {

void add_show(CLI::App& app) {
  CLI::App* verb = app.add_subcommand("show", "Print one rank's communicators, history and stacks");
  verb->footer(
      "Repeated operations are folded, and one that is stuck is always shown, marked with >.\n"
      "Example: hangtrace show --rank 137 --comm 3fa2 $HANGTRACE_DIR");
  auto options = std::make_shared<history::ShowOptions>();
  add_selection(*verb, options->selection);
  verb->add_option("--rank", options->rank,
                   "The rank (default: the first culprit, else the one that has waited longest)")
      ->type_name("N");
  verb->add_option("--comm", options->communicator,
                   "Only this communicator, by its name, its id or the start of that")
      ->type_name("ID");
  verb->add_option("--last", options->last, "The last N operations (default: a screenful, and all in JSON)")
      ->check(CLI::Range(0, std::numeric_limits<int>::max()).description(""))
      ->type_name("N");
  verb->add_flag("--latest", options->latest, "Use the rank's newest dump, not the one saved for the report");
  verb->add_flag("--all-stacks", options->all_stacks, "Resolve and print every frame of every thread");
  verb->add_flag("--json", options->json, "Print JSON, with nothing folded");
  verb->callback([options] { history::show(*options); });
}

}  // namespace hangtrace::inspector
