#include "tools/inspector/verbs/top/watcher.h"

#include <algorithm>
#include <utility>

#include "dump/format/periods.h"
#include "dump/report/headline.h"
#include "dump/report/words.h"
#include "tools/inspector/input/job_facts.h"
#include "tools/inspector/verbs/top/survey.h"

namespace hangtrace::inspector::top {

// Only a job in trouble is worth its histories, which make the verdict the one that `analyze` gives.
Board Watcher::look() {
  {
    Evidence evidence(selection_.paths);
    const std::vector<Report> jobs = evidence.judge();
    const Report& job = selection_.job ? jobs[choose_job(evidence, jobs, *selection_.job)] : jobs.back();
    if (job.verdict == Verdict::Healthy) return describe(evidence, job, jobs.size());
  }
  Findings findings(selection_);
  return describe(findings.evidence(), findings.job(), findings.jobs().size());
}

Board Watcher::describe(Evidence& evidence, const Report& job, size_t jobs) {
  if (std::exchange(skipped_, evidence.skipped()) != evidence.skipped()) warn_of_skipped(evidence);
  const JobFacts facts = facts_of(evidence, job);
  Board board{.job = facts.id,
              .name = facts.name,
              .restart = facts.restart,
              .state = facts.state,
              .verdict = job.verdict,
              .summary = headline(job),
              .culprits = job.culprit_ranks(),
              .ranks_expected = job.ranks_expected,
              .unheard = unheard_ranks(job),
              .other_jobs = jobs - 1,
              .heartbeat = heartbeat_period(job.ranks.front().snapshot->timeout),
              .skipped = evidence.skipped()};
  std::vector<const Snapshot*> latest;
  latest.reserve(job.ranks.size());
  for (const RankInfo& rank : job.ranks) latest.push_back(&evidence.latest(*rank.snapshot));

  // What the looks have seen is surer than the nodes' wall clocks, which is all that the first one has.
  rates_.begin(Rates::Clock::now());
  bool frozen = true;
  for (const Snapshot* snapshot : latest)
    frozen = rates_.unchanged_for(*snapshot) > stale_after(snapshot->timeout) && frozen;
  if (!job.ended && frozen) board.state = "stale";
  if (!job.ended && !frozen &&
      std::ranges::any_of(latest, [&](const Snapshot* one) { return rates_.has_moved(*one); }))
    board.state = "running";
  survey(job, latest, rates_, board);
  return board;
}

}  // namespace hangtrace::inspector::top
