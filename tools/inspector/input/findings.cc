#include "tools/inspector/input/findings.h"

#include <fmt/format.h>

#include <algorithm>

#include "dump/analysis/analyze.h"
#include "dump/report/words.h"
#include "tools/inspector/input/gpu_cores.h"
#include "tools/inspector/input/job_facts.h"
#include "tools/inspector/terminal/refusal.h"

namespace hangtrace::inspector {
namespace {

constexpr size_t kDetailForAllUpTo = 256;  // ranks
constexpr size_t kSkippedShown = 10;

}  // namespace

Findings::Findings(const Selection& selection)
    : evidence_(selection.paths, selection.premise),
      jobs_(evidence_.judge()),
      chosen_(selection.job ? choose_job(evidence_, jobs_, *selection.job) : jobs_.size() - 1) {
  std::vector<const Snapshot*> wanted = job().of_interest();
  if (job().ranks.size() <= kDetailForAllUpTo) {
    for (const RankInfo& rank : job().ranks) wanted.push_back(rank.snapshot);
  }
  load_detail(wanted);
  jobs_[chosen_].kernels = read_gpu_cores(job(), selection.paths);
}

void Findings::load_detail(std::span<const Snapshot* const> snapshots) {
  // Jobs that were apart may have been linked since, so the job is found again by one of its processes.
  const uint64_t member = job().ranks.front().snapshot->instance;
  const Evidence::Loaded loaded = evidence_.load_detail(snapshots);
  if (loaded == Evidence::Loaded::Nothing) return;
  const bool is_large = job().ranks.size() > kDetailForAllUpTo;
  if (is_large && loaded == Evidence::Loaded::Detail && sharpen(jobs_[chosen_])) return;
  std::vector<Kernel> kernels = std::move(jobs_[chosen_].kernels);
  jobs_.clear();
  jobs_ = evidence_.judge();
  const auto found = std::ranges::find_if(jobs_, [&](const Report& job) {
    return std::ranges::any_of(job.ranks,
                               [&](const RankInfo& rank) { return rank.snapshot->instance == member; });
  });
  if (found == jobs_.end()) throw Refusal("the job's dumps changed while they were read; try again");
  chosen_ = static_cast<size_t>(found - jobs_.begin());
  found->kernels = std::move(kernels);
}

void warn_of_skipped(const Evidence& evidence) {
  const std::vector<std::string>& skipped = evidence.skipped();
  for (size_t i = 0; i < std::min(skipped.size(), kSkippedShown); ++i)
    fmt::print(stderr, "hangtrace: skipped {}\n", printable(skipped[i]));
  if (skipped.size() > kSkippedShown)
    fmt::print(stderr, "hangtrace: skipped {} more files\n", skipped.size() - kSkippedShown);
}

}  // namespace hangtrace::inspector
