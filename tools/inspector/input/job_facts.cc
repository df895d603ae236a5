#include "tools/inspector/input/job_facts.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "dump/report/words.h"
#include "tools/inspector/terminal/refusal.h"
#include "tools/inspector/terminal/table.h"

namespace hangtrace::inspector {
namespace {

constexpr size_t kChoicesShown = 20;

std::string name_of(const Report& job) {
  const auto named =
      std::ranges::find_if(job.ranks, [](const RankInfo& rank) { return !rank.snapshot->job_name.empty(); });
  return named != job.ranks.end() ? named->snapshot->job_name : "";
}

}  // namespace

JobFacts facts_of(Evidence& evidence, const Report& job) {
  JobFacts facts{.id = full_id(job.job), .name = name_of(job), .started = Duration::max()};
  const Duration now = std::chrono::system_clock::now().time_since_epoch();
  bool fresh = false;
  std::set<std::string_view> hosts;
  for (const RankInfo& rank : job.ranks) {
    const Snapshot& snapshot = evidence.latest(*rank.snapshot);
    const Duration heard = snapshot.pulse_wall();
    facts.restart = std::max(facts.restart, snapshot.restart);
    facts.started = std::min(facts.started, snapshot.started_wall);
    facts.last_heard = std::max(facts.last_heard, heard);
    fresh = fresh || now - heard < snapshot.timeout;
    if (snapshot.knows().process) hosts.insert(snapshot.host);
  }
  facts.hosts.assign(hosts.begin(), hosts.end());
  facts.state = job.ended ? "ended" : fresh ? "running" : "stale";
  return facts;
}

std::string job_table(Evidence& evidence, std::span<const Report* const> jobs) {
  Table table({"ID", "NAME", "RESTART", "STARTED", "RANKS", "HOSTS", "STATE", "VERDICT"}, Style::Plain);
  for (const Report* job : jobs) {
    const JobFacts facts = facts_of(evidence, *job);
    table.add(
        {facts.id, facts.name.empty() ? "-" : printable(facts.name), std::to_string(facts.restart),
         utc_text(facts.started, "%FT%TZ"), fmt::format("{}/{}", job->ranks.size(), job->ranks_expected),
         std::to_string(facts.hosts.size()), std::string(facts.state), std::string(name(job->verdict))});
  }
  return painted_lines(table.lines(), Paint());
}

size_t choose_job(Evidence& evidence, std::span<const Report> jobs, const std::string& wanted) {
  const auto matching = [&](auto matches) {
    std::vector<const Report*> found;
    for (const Report& job : jobs) {
      if (matches(job)) found.push_back(&job);
    }
    return found;
  };
  const auto by_id =
      matching([&](const Report& job) { return !wanted.empty() && full_id(job.job).starts_with(wanted); });
  const auto by_name = matching([&](const Report& job) { return !wanted.empty() && name_of(job) == wanted; });
  const bool whole_id = !by_id.empty() && full_id(by_id.back()->job) == wanted;
  if (!by_name.empty() && !whole_id) return static_cast<size_t>(by_name.back() - jobs.data());
  if (by_id.size() == 1) return static_cast<size_t>(by_id.back() - jobs.data());

  const auto choices = by_id.empty() ? matching([](const Report& /*job*/) { return true; }) : by_id;
  const size_t shown = std::min(choices.size(), kChoicesShown);
  fmt::print(stderr, "{}", job_table(evidence, std::span(choices).last(shown)));
  const std::string advice =
      shown == choices.size() ? "the choices are above"
                              : fmt::format("the newest {} are above, and hangtrace jobs lists all", shown);
  throw Refusal(by_id.empty() ? fmt::format("no job has the id or name '{}'; {}", wanted, advice)
                              : fmt::format("{} jobs have an id that begins with '{}'; {}", by_id.size(),
                                            wanted, advice));
}

}  // namespace hangtrace::inspector
