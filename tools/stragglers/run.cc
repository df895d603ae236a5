#include "tools/stragglers/run.h"

#include <fmt/format.h>

#include <cmath>

#include "dump/report/places.h"
#include "tools/cli/symbols.h"
#include "tools/cli/verbs.h"
#include "tools/stragglers/output.h"

namespace hangtrace::stragglers {

void run(const Options& options) {
  if (std::isnan(options.threshold_ms)) throw cli::Refusal("--threshold must be a number");
  cli::Findings findings(options.selection);
  const Report& job = findings.job();
  if (job.ranks.front().snapshot->imported)
    throw cli::Refusal("Flight Recorder dumps lack the times that this needs; run the job under hangtrace");
  cli::Symbols symbols;
  Timings timings(job, [&](const Snapshot& snapshot, uint32_t id) {
    symbols.resolve(Report{.waits = {{{.snapshot = &snapshot}, {.site = id}}}}, false);
    return site_text(snapshot, id);
  });
  findings.evidence().visit_detail(job, [&](const Snapshot& snapshot) { timings.add(snapshot); });
  cli::warn_of_skipped(findings.evidence());
  const Study found = study(job, timings, Seconds(options.threshold_ms / 1000));
  fmt::print("{}", options.json ? json_text(found, job, findings.evidence().skipped())
                                : plain_text(found, options.rows, cli::Paint(stdout)));
}

}  // namespace hangtrace::stragglers
