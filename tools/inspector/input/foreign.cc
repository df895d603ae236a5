#include "tools/inspector/input/foreign.h"

#include <fmt/format.h>

#include <numeric>

#include "dump/analysis/analyze.h"
#include "tools/inspector/printed/torch_jobs.h"

namespace hangtrace::inspector {
namespace {

class Printed : public Origin {
 public:
  void add(const std::string& path, std::vector<Snapshot> job) {
    if (!job.empty()) jobs_.emplace_back(path, std::move(job));
  }

  [[nodiscard]] size_t size() const override { return jobs_.size(); }
  [[nodiscard]] std::string name(size_t dump) const override { return jobs_[dump].first; }

  void read(std::span<const size_t> dumps, Want /*want*/, const Take& take) override {
    for (const size_t dump : dumps) take(dump, {.snapshots = jobs_[dump].second, .complete = true});
  }

 private:
  std::vector<std::pair<std::string, std::vector<Snapshot>>> jobs_;
};

struct Candidate {
  std::string_view name;
  std::unique_ptr<Origin> origin;
  std::vector<std::string> paths;
};

Candidate read_torch_logs(Foreign& foreign, std::vector<std::string>& skipped) {
  constexpr size_t kNewestAttempts = 256;
  std::vector<std::deque<printed::TorchEvent>> logs;
  std::vector<std::string> paths;
  for (auto& [path, extract] : foreign.logs) {
    if (extract.events.empty()) continue;
    logs.push_back(std::move(extract.events));
    paths.push_back(path);
  }
  auto origin = std::make_unique<Printed>();
  const std::vector<printed::Attempt> attempts =
      printed::split_into_attempts(logs, std::chrono::system_clock::now().time_since_epoch());
  for (size_t i = attempts.size() - std::min(attempts.size(), kNewestAttempts); i < attempts.size(); ++i)
    origin->add(paths.front(), printed::snapshots_of(attempts[i], i));
  for (size_t i = 0; origin->size() == 0 && i < paths.size(); ++i)
    skipped.push_back(paths[i] + ": " + nothing_to_go_on(false));
  return {"PyTorch's log", std::move(origin), std::move(paths)};
}

Candidate read_ras(const Foreign& foreign, std::vector<std::string>& skipped) {
  auto origin = std::make_unique<Printed>();
  std::vector<std::string> paths;
  for (const auto& [path, extract] : foreign.logs) {
    if (!extract.ras) continue;
    try {
      origin->add(path, printed::snapshots_of(*extract.ras, paths.size()));
      paths.push_back(path);
    } catch (const FormatError& error) {
      skipped.push_back(path + ": " + error.what());
    }
  }
  return {"the output of ncclras", std::move(origin), std::move(paths)};
}

Candidate read_flight_recorder(Foreign& foreign, std::vector<std::string>& skipped) {
  Candidate candidate{"Flight Recorder's dumps", read_traces(std::move(foreign.traces), skipped)};
  for (size_t dump = 0; dump < candidate.origin->size(); ++dump)
    candidate.paths.push_back(candidate.origin->name(dump));
  return candidate;
}

// The lower, the more it says. A job that timed out was not healthy, whatever its dumps have kept of that.
int doubt_of(const Candidate& candidate) {
  std::vector<size_t> dumps(candidate.origin->size());
  std::iota(dumps.begin(), dumps.end(), 0);
  std::deque<Snapshot> snapshots;
  std::vector<const Snapshot*> all;
  candidate.origin->read(dumps, Want::State, [&](size_t /*dump*/, Reading reading) {
    for (Snapshot& snapshot : reading.snapshots) all.push_back(&snapshots.emplace_back(std::move(snapshot)));
  });
  const std::vector<Report> jobs = analyze(all);
  return jobs.empty() || jobs.back().verdict == Verdict::Healthy ? 2
         : jobs.back().verdict == Verdict::Unknown               ? 1
                                                                 : 0;
}

}  // namespace

std::string nothing_to_go_on(bool is_piped) {
  return fmt::format(
      "{} `hangtrace: stuck:` line, timeout or NCCL error from PyTorch's watchdog, rank that torchrun saw "
      "killed, or output of ncclras",
      is_piped ? "it has no" : "not a hangtrace dump, nor a log with a");
}

std::unique_ptr<Origin> read_foreign(Foreign foreign, std::vector<std::string>& skipped) {
  std::vector<Candidate> candidates;
  candidates.push_back(read_flight_recorder(foreign, skipped));
  candidates.push_back(read_torch_logs(foreign, skipped));
  candidates.push_back(read_ras(foreign, skipped));
  std::erase_if(candidates, [](const Candidate& candidate) { return candidate.origin->size() == 0; });
  if (candidates.empty()) return nullptr;
  const auto chosen = std::ranges::min_element(candidates, {}, doubt_of);
  for (const Candidate& other : candidates) {
    if (&other != &*chosen)
      skipped.push_back(
          fmt::format("{}{}: the verdict rests on {}, and not on {}", other.paths.front(),
                      other.paths.size() > 1 ? fmt::format(" and {} more", other.paths.size() - 1) : "",
                      chosen->name, other.name));
  }
  return std::move(chosen->origin);
}

}  // namespace hangtrace::inspector
