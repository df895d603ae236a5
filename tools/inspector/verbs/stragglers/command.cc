// hangtrace stragglers [--json] [--threshold MS] [--rows N] [--job JOB] PATH...
#include <fmt/format.h>

#include <cmath>

#include "dump/report/places.h"
#include "tools/inspector/input/symbols.h"
#include "tools/inspector/verbs/options.h"
#include "tools/inspector/verbs/stragglers/output.h"
#include "tools/inspector/verbs/verbs.h"

namespace hangtrace::inspector {
namespace stragglers {
namespace {

struct Options {
  Selection selection;
  bool json = false;
  double threshold_ms = 0.1;
  size_t rows = 8;
};

void run(const Options& options) {
  if (std::isnan(options.threshold_ms)) throw Refusal("--threshold must be a number");
  Findings findings(options.selection);
  const Report& job = findings.job();
  if (!job.knows(&Knowledge::gpu_progress))
    throw Refusal("Flight Recorder dumps lack the times that this needs; run the job under hangtrace");
  Symbols symbols;
  Timings timings(job, [&](const Snapshot& snapshot, uint32_t id) {
    symbols.resolve(Report{.waits = {{{.snapshot = &snapshot}, {.site = id}}}}, false);
    return site_text(snapshot, id);
  });
  findings.evidence().visit_detail(job, [&](const Snapshot& snapshot) { timings.add(snapshot); });
  warn_of_skipped(findings.evidence());
  const Study found = study(job, timings, Seconds(options.threshold_ms / 1000));
  fmt::print("{}", options.json ? json_text(found, job, findings.evidence().skipped())
                                : plain_text(found, options.rows, Paint(stdout)));
}

}  // namespace
}  // namespace stragglers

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

}  // namespace hangtrace::inspector
