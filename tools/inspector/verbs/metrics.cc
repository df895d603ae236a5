// hangtrace metrics [--job JOB] PATH...
#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "dump/report/words.h"
#include "tools/inspector/input/job_facts.h"
#include "tools/inspector/verbs/options.h"
#include "tools/inspector/verbs/verbs.h"

namespace hangtrace::inspector {
namespace {

constexpr size_t kCulpritsNamed = 16;

// Prometheus takes only UTF-8, and printable() leaves no line break to escape.
std::string label(std::string_view name, std::string_view value) {
  std::string text = fmt::format("{}=\"", name);
  for (const char letter : printable(value)) {
    if (letter == '"' || letter == '\\') text += '\\';
    text += letter;
  }
  return text + '"';
}

// Gauges in Prometheus's text format. Every sample has the job's name, so that the files of several jobs can
// lie side by side. The id, which is new with each restart, is on one sample alone.
class Gauges {
 public:
  explicit Gauges(std::string_view job_name) : common_(label("job_name", job_name)) {}

  Gauges& declare(std::string_view name, std::string_view help) {
    name_ = fmt::format("hangtrace_{}", name);
    text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} gauge\n", name_, help);
    return *this;
  }
  void sample(auto value, std::initializer_list<std::string> labels = {}) {
    text_ += name_ + "{" + common_;
    for (const std::string& one : labels) text_ += "," + one;
    text_ += fmt::format("}} {}\n", +value);
  }
  [[nodiscard]] const std::string& text() const noexcept { return text_; }

 private:
  std::string common_;
  std::string name_;
  std::string text_;
};

void add_job(Gauges& gauges, const JobFacts& facts) {
  gauges.declare("job_info", "The job that these metrics are about.").sample(1, {label("job_id", facts.id)});
  gauges.declare("job_state", "1 for the job's state, and 0 for the others.");
  for (const std::string_view state : kJobStates)
    gauges.sample(state == facts.state, {label("state", state)});
  gauges.declare("job_restarts", "How often the launcher had started the job before.").sample(facts.restart);
  gauges.declare("job_start_time_seconds", "When its first process started, since 1970.")
      .sample(seconds(facts.started));
  gauges.declare("job_last_heard_time_seconds", "Its last sign of life, since 1970.")
      .sample(seconds(facts.last_heard));
}

void add_verdict(Gauges& gauges, const Report& job) {
  gauges.declare("verdict", "1 for the job's verdict, and 0 for the others.");
  for (uint8_t number = 0; number <= static_cast<uint8_t>(Verdict::Healthy); ++number)
    gauges.sample(Verdict{number} == job.verdict, {label("verdict", name(Verdict{number}))});
  gauges.declare("culprits", "The number of ranks at fault.").sample(job.culprit_ranks().size());
  gauges.declare("culprit_info", fmt::format("Where the lowest {} culprits are.", kCulpritsNamed));
  GlobalRank last = GlobalRank::Unnamed;
  for (const Culprit& culprit : job.culprits | std::views::take(kCulpritsNamed)) {
    const RankInfo& rank = culprit.rank;
    if (std::exchange(last, rank.label) == rank.label) continue;
    const Device* device = rank.gpu();
    gauges.sample(1, {label("rank", std::to_string(static_cast<int32_t>(rank.label))),
                      label("host", rank.snapshot != nullptr ? rank.snapshot->host : ""),
                      label("gpu_uuid", device != nullptr ? device->uuid : "")});
  }
}

void add_ranks(Gauges& gauges, const Report& job, Evidence& evidence) {
  Duration longest = job.waits.empty() ? Duration{} : job.waits.front().operation.waited;
  for (const RankInfo& rank : job.ranks) {
    if (const Operation* wait = evidence.latest(*rank.snapshot).longest_wait())
      longest = std::max(longest, wait->waited);
  }
  gauges.declare("ranks_expected", "The number of ranks that the job has.").sample(job.ranks_expected);
  gauges.declare("ranks_heard", "The number of ranks that have a dump.").sample(job.ranks.size());
  gauges.declare("ranks_waiting", "The number of ranks that only wait for the culprits.")
      .sample(waiting_ranks(job).size());
  gauges.declare("ranks_behind", "The number of ranks that the longest wait of a healthy job is for.")
      .sample(job.lull ? job.lull->behind.size() : 0);
  gauges.declare("longest_wait_seconds", "The longest that an unfinished operation has waited.")
      .sample(seconds(longest));
  gauges.declare("timeout_seconds", "The wait after which a hang is reported.")
      .sample(seconds(job.ranks.front().snapshot->timeout));
}

void print_metrics(const Selection& selection) {
  Findings findings(selection);
  Evidence& evidence = findings.evidence();
  warn_of_skipped(evidence);
  const JobFacts facts = facts_of(evidence, findings.job());
  Gauges gauges(facts.name);
  add_job(gauges, facts);
  add_verdict(gauges, findings.job());
  add_ranks(gauges, findings.job(), evidence);
  gauges.declare("skipped_inputs", "The number of files that could not be read.")
      .sample(evidence.skipped().size());
  fmt::print("{}", gauges.text());
}

}  // namespace

void add_metrics(CLI::App& app) {
  CLI::App* verb = app.add_subcommand("metrics", "Print the state of the newest job as Prometheus metrics");
  verb->footer(
      "The text suits node_exporter's textfile collector.\n"
      "Exits 0 whatever the verdict, and 2 if nothing can be read.\n"
      "Example: hangtrace metrics $HANGTRACE_DIR > hangtrace.tmp && mv hangtrace.tmp hangtrace.prom");
  auto selection = std::make_shared<Selection>();
  add_selection(*verb, *selection);
  verb->callback([selection] { print_metrics(*selection); });
}

}  // namespace hangtrace::inspector
