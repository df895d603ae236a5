// hangtrace jobs [--json] PATH...
#include <fmt/format.h>

#include "dump/report/headline.h"
#include "dump/report/json_values.h"
#include "dump/report/words.h"
#include "tools/inspector/input/job_facts.h"
#include "tools/inspector/terminal/table.h"
#include "tools/inspector/verbs/offenders.h"
#include "tools/inspector/verbs/options.h"
#include "tools/inspector/verbs/verbs.h"

namespace hangtrace::inspector {
namespace {

struct JobsOptions {
  std::vector<std::string> paths;
  bool json = false;
};

// A member that a report has too means the same here.
Json describe(const Report& job, const JobFacts& facts) {
  return {{"job", facts.id},
          {"name", text_or_null(facts.name)},
          {"restart", facts.restart},
          {"started", seconds(facts.started)},
          {"last_heard", seconds(facts.last_heard)},
          {"ranks_heard", job.ranks.size()},
          {"ranks_expected", job.ranks_expected},
          {"hosts", facts.hosts},
          {"state", facts.state},
          {"verdict", name(job.verdict)},
          {"culprits", job.culprit_ranks()},
          {"summary", headline(job)}};
}

Json describe(const Offender& offender) {
  Json jobs = Json::array();
  for (const Report* job : offender.jobs) jobs.push_back(full_id(job->job));
  return {{"kind", offender.kind}, {"name", offender.name}, {"jobs", jobs}};
}

void print_offenders(std::span<const Offender> offenders) {
  if (offenders.empty()) return;
  Table table({"KIND", "NAME", "JOBS", "NEWEST"}, Style::Plain);
  for (const Offender& offender : offenders) {
    table.add({std::string(offender.kind), printable(offender.name), std::to_string(offender.jobs.size()),
               full_id(offender.jobs.back()->job)});
  }
  fmt::print("\nBlamed for a hardware verdict in more than one job:\n{}",
             painted_lines(table.lines(), Paint()));
}

void list_jobs(const JobsOptions& options) {
  Evidence evidence(options.paths);
  const std::vector<Report> jobs = evidence.judge();
  warn_of_skipped(evidence);
  const std::vector<Offender> offenders = find_repeat_offenders(jobs);
  if (options.json) {
    Json json{{"jobs", Json::array()}, {"skipped", evidence.skipped()}, {"repeat_offenders", Json::array()}};
    for (const Offender& offender : offenders) json["repeat_offenders"].push_back(describe(offender));
    for (const Report& job : jobs) json["jobs"].push_back(describe(job, facts_of(evidence, job)));
    fmt::print("{}\n", json_line(json));
    return;
  }
  std::vector<const Report*> all;
  all.reserve(jobs.size());
  for (const Report& job : jobs) all.push_back(&job);
  fmt::print("{}", job_table(evidence, all));
  print_offenders(offenders);
}

}  // namespace

void add_jobs(CLI::App& app) {
  CLI::App* verb = app.add_subcommand("jobs", "List the jobs and restarts in some dumps, oldest first");
  verb->footer(
      "It ends with the nodes, GPUs and links that more than one job has blamed.\n"
      "Other verbs take an id or a name from this list as --job.\n"
      "Exits 0 whatever the verdicts, and 2 if nothing can be read.\n"
      "Example: hangtrace jobs $HANGTRACE_DIR");
  auto options = std::make_shared<JobsOptions>();
  add_paths(*verb, options->paths);
  verb->add_flag("--json", options->json, "Print the list as JSON");
  verb->callback([options] { list_jobs(*options); });
}

}  // namespace hangtrace::inspector
