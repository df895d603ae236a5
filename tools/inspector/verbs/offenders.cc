#include "tools/inspector/verbs/offenders.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "dump/report/words.h"

namespace hangtrace::inspector {
namespace {

using Part = std::pair<std::string_view, std::string>;  // its kind and name

std::string port_name(const RankInfo& rank) {
  return fmt::format("{}{}{}", rank.snapshot->host, rank.nic().empty() ? "" : " ", rank.nic());
}

// A node at one end of a broken link counts, since it is the one that comes again that is at fault.
std::set<Part> parts_blamed_in(const Report& job) {
  std::set<Part> parts;
  if (job.verdict != Verdict::Transport && job.verdict != Verdict::DeviceStall &&
      job.verdict != Verdict::Unresponsive)
    return parts;
  for (const Culprit& culprit : job.culprits) {
    if (culprit.rank.snapshot == nullptr || !culprit.rank.snapshot->knows().process) continue;
    const std::string& host = culprit.rank.snapshot->host;
    parts.emplace("node", host);
    const Device* gpu = culprit.rank.gpu();
    if (job.verdict == Verdict::DeviceStall && gpu != nullptr && !gpu->uuid.empty())
      parts.emplace("gpu", fmt::format("{} on {}", gpu->uuid, host));
  }
  for (const Hop& hop : job.network.hops) {
    const auto [one, other] = std::minmax({port_name(hop.from), port_name(hop.to)});
    parts.emplace("link", fmt::format("{} - {}", one, other));
  }
  return parts;
}

}  // namespace

std::vector<Offender> find_repeat_offenders(std::span<const Report> jobs) {
  std::map<Part, std::vector<const Report*>> blamed_by;
  for (const Report& job : jobs) {
    for (const Part& part : parts_blamed_in(job)) blamed_by[part].push_back(&job);
  }
  std::vector<Offender> offenders;
  for (auto& [part, blaming] : blamed_by) {
    if (blaming.size() > 1) offenders.push_back({part.first, part.second, std::move(blaming)});
  }
  std::ranges::stable_sort(offenders, std::greater{}, [](const Offender& one) { return one.jobs.size(); });
  return offenders;
}

}  // namespace hangtrace::inspector
