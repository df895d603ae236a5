#include "dump/report/differences.h"

#include <algorithm>
#include <map>

#include "dump/report/words.h"

namespace hangtrace {
namespace {

// These name the host or a file of the process, so they differ on purpose.
constexpr std::string_view kOwnSettings[] = {
    "NCCL_HOSTID",   "NCCL_DEBUG_FILE",      "NCCL_TOPO_DUMP_FILE", "NCCL_GRAPH_DUMP_FILE",
    "NCCL_RAS_ADDR", "NCCL_MNNVL_CLIQUE_ID", "NCCL_MNNVL_UUID"};

}  // namespace

std::vector<Difference> find_differences(const Report& report) {
  std::map<std::string, std::map<std::string, std::vector<GlobalRank>>> facts;
  std::vector<GlobalRank> with_settings;
  for (const RankInfo& rank : report.ranks) {
    const Snapshot& snapshot = *rank.snapshot;
    facts["NCCL version"][nccl_version_text(snapshot.nccl_version)].push_back(rank.label);
    if (snapshot.driver_version != 0)
      facts["CUDA driver"][cuda_version_text(snapshot.driver_version)].push_back(rank.label);
    // NCCL may not have loaded its configuration files yet.
    const bool starting = std::ranges::all_of(
        snapshot.memberships, [](const Membership& member) { return member.state == MemberState::Creating; });
    if (!snapshot.detail || !snapshot.knows().settings || starting) continue;
    with_settings.push_back(rank.label);
    for (const std::string& setting : snapshot.detail->settings) {
      const size_t equals = setting.find('=');
      facts[setting.substr(0, equals)][setting.substr(equals + 1)].push_back(rank.label);
    }
  }
  std::vector<Difference> differences;
  for (auto& [what, values] : facts) {
    if (what.starts_with("NCCL_")) {
      std::vector<GlobalRank> set;
      for (const auto& [value, ranks] : values) set.insert(set.end(), ranks.begin(), ranks.end());
      std::ranges::sort(set);
      std::vector<GlobalRank> unset;
      std::ranges::set_difference(with_settings, set, std::back_inserter(unset));
      if (!unset.empty()) values["(not set)"] = std::move(unset);
    }
    if (values.size() < 2 || std::ranges::count(kOwnSettings, what) != 0) continue;
    differences.push_back({what, {values.begin(), values.end()}});
    std::ranges::stable_sort(differences.back().values, {},
                             [](const auto& value) { return value.second.size(); });
  }
  // A setting that is different on every rank is meant to be.
  std::ranges::stable_sort(differences, {},
                           [](const Difference& difference) { return difference.values.size(); });
  return differences;
}

bool has_ever_finished(const RankOperation& at) {
  const Snapshot& snapshot = *at.rank.snapshot;
  const uint32_t membership = snapshot.channels[at.operation.channel].membership;
  return std::ranges::any_of(snapshot.channels, [&](const Channel& channel) {
    return channel.membership == membership && !on_host(channel.flow) && channel.finished > 0;
  });
}

}  // namespace hangtrace
