// hangtrace analyze [--json | --stacks] [--job JOB] [--timeout DURATION] PATH...
// hangtrace dump [--json | --stacks] [--job JOB] PATH
#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "dump/report/advice.h"
#include "dump/report/headline.h"
#include "dump/report/json.h"
#include "dump/report/text.h"
#include "dump/report/threads.h"
#include "dump/settings.h"
#include "tools/inspector/input/asking.h"
#include "tools/inspector/input/readers.h"
#include "tools/inspector/input/symbols.h"
#include "tools/inspector/terminal/painted_report.h"
#include "tools/inspector/verbs/options.h"
#include "tools/inspector/verbs/verbs.h"

namespace hangtrace::inspector {
namespace {

constexpr size_t kOtherJobsShown = 3;

struct AnalyzeOptions {
  Selection selection;
  bool json = false;
  bool stacks = false;
};

void print_other_jobs(const Findings& findings) {
  const std::vector<Report>& jobs = findings.jobs();
  if (jobs.size() == 1) return;
  std::vector<const Report*> faulty;
  for (const Report& job : std::views::reverse(jobs)) {
    if (&job != &findings.job() && job.verdict != Verdict::Healthy) faulty.push_back(&job);
  }
  fmt::print("  {:<10} this is {} of {}; {} of the others not healthy (hangtrace jobs lists them)\n", "jobs",
             &findings.job() == &jobs.back() ? "the newest" : "one", jobs.size(), faulty.size());
  for (const Report* job : faulty | std::views::take(kOtherJobsShown))
    fmt::print("  {:<10} {}: {}\n", "", name(job->verdict), headline(*job));
}

// Nothing is advised for input that cannot be read twice, or where the stacks follow anyway.
std::string advice(const AnalyzeOptions& options, const Findings& findings) {
  const std::vector<std::string>& paths = options.selection.paths;
  if (options.stacks || std::ranges::any_of(paths, is_stream)) return {};
  const Report& job = findings.job();
  if (job.lull && paths.size() > 1) return {};
  return next_command(
      job, dump_arguments(paths, findings.jobs().size() > 1 ? std::optional(job.job) : std::nullopt));
}

int analyze(const AnalyzeOptions& options) {
  // Left to the end of the process, which frees a large job's snapshots far sooner than their destructors.
  static Findings& findings = *new Findings(options.selection);
  Evidence& evidence = findings.evidence();
  const Report& job = findings.job();
  if (options.stacks) {
    evidence.load_stacks(job);
  } else if (job.verdict == Verdict::Transport) {
    evidence.load_settings(job);
  }
  Symbols().resolve(job, options.stacks);
  warn_of_skipped(evidence);
  if (options.json) {
    fmt::print("{}", json_report(job, findings.jobs(), evidence.skipped()));
  } else {
    fmt::print("{}", painted_report(job, advice(options, findings), Paint(stdout)));
    print_other_jobs(findings);
    if (options.stacks) fmt::print("{}", stacks_text(job));
  }
  return job.verdict == Verdict::Healthy ? kExitHealthy : kExitFault;
}

void add_outputs(CLI::App& verb, AnalyzeOptions& options) {
  CLI::Option* json = verb.add_flag("--json", options.json, "Print the report as JSON");
  verb.add_flag("--stacks", options.stacks, "Also print every thread's stack, identical ones once")
      ->excludes(json);
}

}  // namespace

void add_analyze(CLI::App& app, int& status) {
  CLI::App* verb = app.add_subcommand("analyze", "Give the verdict on the newest job in some dumps");
  verb->footer(
      "Exits 0 if the job is healthy, 1 for any other verdict and 2 if nothing can be read.\nExample: "
      "hangtrace analyze --json $HANGTRACE_DIR");
  auto options = std::make_shared<AnalyzeOptions>();
  add_selection(*verb, options->selection);
  add_outputs(*verb, *options);
  const auto set_timeout = [options](const std::string& text) {
    if (!parse_timeout(text, options->selection.premise.timeout.emplace())) {
      throw CLI::ValidationError(
          "--timeout",
          fmt::format("expected a duration from 100ms to 1000h, with its units, such as 20s or 1h30m, not {}",
                      text));
    }
  };
  verb->add_option_function<std::string>("--timeout", set_timeout,
                                         "Judge the dumps as if this had been the job's timeout")
      ->type_name("DURATION");
  verb->callback([options, &status] { status = analyze(*options); });
}

void add_dump(CLI::App& app, int& status) {
  CLI::App* verb =
      app.add_subcommand("dump", "Ask a running job for its dumps and stacks, and give the verdict");
  verb->footer(
      "An unusual wait counts from an eighth of the timeout. The job is not changed.\n"
      "Exits as analyze does.\nExample: hangtrace dump --stacks $HANGTRACE_DIR");
  auto options = std::make_shared<AnalyzeOptions>();
  options->selection.paths.resize(1);
  verb->add_option("path", options->selection.paths.front(),
                   "The job's HANGTRACE_DIR, or its HANGTRACE_STORE")
      ->required();
  add_job_option(*verb, options->selection);
  add_outputs(*verb, *options);
  verb->callback([options, &status] {
    ask_for_dumps(options->selection);
    status = analyze(*options);
  });
}

}  // namespace hangtrace::inspector
