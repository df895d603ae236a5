#include "dump/analysis/grouping.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "dump/analysis/restarts.h"

namespace hangtrace {
namespace {

using Processes = std::vector<ProcessSnapshots>;

auto recency(const Snapshot& snapshot) {
  // A process goes on pulsing for a moment after its last dump.
  return std::tuple(snapshot.exited, snapshot.exited && snapshot.detail, snapshot.exited && !snapshot.partial,
                    snapshot.pulse, snapshot.gone, snapshot.died != Duration{}, snapshot.detail != nullptr,
                    !snapshot.partial);
}

auto seniority(const Snapshot& snapshot) { return std::pair(snapshot.started_wall, snapshot.instance); }

Processes by_process(std::span<const Snapshot* const> snapshots) {
  Processes processes;
  std::unordered_map<uint64_t, size_t> index(snapshots.size());
  for (const Snapshot* snapshot : snapshots) {
    const auto [entry, added] = index.try_emplace(snapshot->instance, processes.size());
    if (added) processes.push_back({snapshot});
    ProcessSnapshots& process = processes[entry->second];
    if (is_newer(*snapshot, *process.latest)) process.latest = snapshot;
    if (snapshot->round != 0 && (process.saved == nullptr || is_better_saved(*snapshot, *process.saved)))
      process.saved = snapshot;
  }
  std::erase_if(processes,
                [](const ProcessSnapshots& process) { return process.latest->memberships.empty(); });
  return processes;
}

// Keeps the order of `processes` within each part.
std::vector<Processes> linked_parts(const Processes& processes, const Identities& identities) {
  std::vector<size_t> leader(processes.size());
  std::iota(leader.begin(), leader.end(), 0);
  const auto find = [&](size_t at) {
    while (leader[at] != at) at = leader[at] = leader[leader[at]];
    return at;
  };
  std::unordered_map<uint64_t, size_t> first_member;
  for (size_t i = 0; i < processes.size(); ++i) {
    for (const Snapshot* snapshot : {processes[i].latest, processes[i].saved}) {
      if (snapshot == nullptr) continue;
      for (const Membership& member : snapshot->memberships) {
        // Other runs had the same launcher's job, and communicators have told them apart since.
        if (member.is_launch() && snapshot != processes[i].latest) continue;
        const size_t one = find(first_member.try_emplace(identities.canonical(member.id), i).first->second);
        const size_t other = find(i);
        leader[std::max(one, other)] = std::min(one, other);
      }
    }
  }
  std::vector<Processes> parts;
  std::vector<size_t> part_of(processes.size());
  for (size_t i = 0; i < processes.size(); ++i) {
    if (find(i) == i) {
      part_of[i] = parts.size();
      parts.emplace_back();
    }
    parts[part_of[find(i)]].push_back(processes[i]);
  }
  return parts;
}

}  // namespace

bool is_newer(const Snapshot& one, const Snapshot& other) noexcept { return recency(one) > recency(other); }

bool is_better_saved(const Snapshot& one, const Snapshot& other) noexcept {
  const auto worth = [](const Snapshot& saved) {
    return std::tuple(saved.round, saved.sightings.size(), saved.detail != nullptr);
  };
  return worth(one) > worth(other);
}

Identities::Identities(std::span<const Snapshot* const> snapshots) {
  const auto has_grown = [](const Snapshot* snapshot) {
    return std::ranges::any_of(snapshot->memberships,
                               [](const Membership& member) { return member.alias != 0; });
  };
  if (std::ranges::none_of(snapshots, has_grown)) return;
  for (const Snapshot* snapshot : snapshots) {
    for (const Membership& member : snapshot->memberships) {
      if (member.alias != 0 || !known_.contains(member.id)) known_[member.id] = &member;
    }
  }
}

uint64_t Identities::canonical(uint64_t id) const {
  constexpr size_t kMaxDepth = 1024;
  std::vector<uint64_t> salts;
  for (auto entry = known_.find(id); entry != known_.end() && salts.size() < kMaxDepth;
       entry = known_.find(id)) {
    const Membership& member = *entry->second;
    if (member.alias != 0) id = member.alias;
    if (member.alias != 0 || member.parent == 0) break;
    salts.push_back(member.salt);
    id = member.parent;
  }
  for (; !salts.empty(); salts.pop_back()) id = combine(id, salts.back());
  return id;
}

void share_sightings(std::span<Snapshot* const> live, std::span<const Snapshot* const> others) {
  std::unordered_map<uint64_t, const Snapshot*> heartbeats;
  for (const Snapshot* other : others) {
    if (other->round != 0 || other->sightings.empty()) continue;
    const Snapshot*& newest = heartbeats[other->instance];
    if (newest == nullptr || other->pulse > newest->pulse) newest = other;
  }
  for (Snapshot* snapshot : live) {
    const Snapshot* heartbeat = heartbeats[snapshot->instance];
    if (heartbeat == nullptr) continue;
    snapshot->sightings = heartbeat->sightings;
    for (Sighting& sighting : snapshot->sightings)
      sighting.since += std::max(snapshot->pulse - heartbeat->pulse, Duration{});
  }
}

std::vector<Processes> group_into_jobs(std::span<const Snapshot* const> snapshots) {
  const Identities identities(snapshots);
  std::vector<Processes> jobs;
  for (Processes& part : linked_parts(by_process(snapshots), identities)) {
    sort_processes(part, seniority);
    const auto is_starting = [](const ProcessSnapshots& process) { return process.latest->is_starting(); };
    if (std::ranges::none_of(part.front().latest->memberships, &Membership::reused_id) &&
        std::ranges::none_of(part, is_starting)) {
      jobs.push_back(std::move(part));
      continue;
    }
    for (const Processes& run : split_into_runs(part)) {
      for (Processes& job : linked_parts(run, identities)) jobs.push_back(std::move(job));
    }
  }
  std::ranges::sort(jobs, {}, [](const Processes& job) { return seniority(*job.front().latest); });
  return jobs;
}

}  // namespace hangtrace
