// hangtrace analyze [--json] PATH...
#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "dump/report/headline.h"
#include "dump/report/json.h"
#include "dump/report/text.h"
#include "dump/report/threads.h"
#include "dump/report/words.h"
#include "tools/cli/evidence.h"
#include "tools/cli/symbols.h"
#include "tools/cli/verbs.h"

namespace hangtrace::cli {
namespace {

constexpr size_t kSkippedShown = 10;
constexpr size_t kOtherJobsShown = 3;

struct Options {
  std::vector<std::string> paths;
  bool json = false;
  bool stacks = false;
};

int analyze(const Options& options) {
  Evidence evidence(options.paths);
  const std::vector<Report> jobs = evidence.judge(options.stacks);
  const Report& newest = jobs.back();
  Symbols().resolve(newest, options.stacks);
  const std::vector<std::string>& skipped = evidence.skipped();
  for (size_t i = 0; i < std::min(skipped.size(), kSkippedShown); ++i)
    fmt::print(stderr, "hangtrace: skipped {}\n", printable(skipped[i]));
  if (skipped.size() > kSkippedShown)
    fmt::print(stderr, "hangtrace: skipped {} more files\n", skipped.size() - kSkippedShown);
  if (options.json) {
    fmt::print("{}", json_report(newest, jobs, skipped));
  } else {
    fmt::print("{}", text_report(newest, ""));
    const auto faulty = std::count_if(jobs.begin(), jobs.end() - 1,
                                      [](const Report& job) { return job.verdict != Verdict::Healthy; });
    if (jobs.size() > 1)
      fmt::print("  {:<10} this is the newest of {}; {} of the others not healthy (--json lists them)\n",
                 "jobs", jobs.size(), faulty);
    size_t shown = 0;
    for (auto job = jobs.rbegin() + 1; job != jobs.rend() && shown < kOtherJobsShown; ++job) {
      if (job->verdict == Verdict::Healthy) continue;
      fmt::print("  {:<10} {}: {}\n", "", name(job->verdict), headline(*job));
      ++shown;
    }
    if (options.stacks) fmt::print("{}", stacks_text(newest));
  }
  return newest.verdict == Verdict::Healthy ? kExitHealthy : kExitFault;
}

}  // namespace

void add_analyze(CLI::App& app, int& status) {
  CLI::App* verb = app.add_subcommand("analyze", "Give the verdict on the newest job in some dumps");
  verb->footer(
      "Exits 0 if the job is healthy, 1 for any other verdict and 2 if nothing can be read.\nExample: "
      "hangtrace analyze --json $HANGTRACE_DIR");
  auto options = std::make_shared<Options>();
  verb->add_option("path", options->paths, "Dumps, logs, folders of them, or - for a log on standard input")
      ->required();
  CLI::Option* json = verb->add_flag("--json", options->json, "Print the report as JSON");
  verb->add_flag("--stacks", options->stacks, "Also print every thread's stack, identical ones once")
      ->excludes(json);
  verb->callback([options, &status] { status = analyze(*options); });
}

}  // namespace hangtrace::cli
