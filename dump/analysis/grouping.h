// Step one: which snapshots belong to one job.
#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "dump/format/snapshot.h"

namespace hangtrace {

// Gives a communicator one id, although the old and new members of a grown one know it by two.
class Identities {
 public:
  explicit Identities(std::span<const Snapshot* const> snapshots);
  [[nodiscard]] uint64_t canonical(uint64_t id) const;

 private:
  std::unordered_map<uint64_t, const Membership*> known_;  // empty unless a communicator has grown
};

// Of two snapshots of one process. Of two from the same moment, that which says more counts as newer.
bool is_newer(const Snapshot& one, const Snapshot& other) noexcept;
// Of two copies of a saved dump, one may have lost its detail on the way, and a neighbour's has no sightings.
bool is_better_saved(const Snapshot& one, const Snapshot& other) noexcept;

struct ProcessSnapshots {
  const Snapshot* latest = nullptr;
  const Snapshot* saved = nullptr;  // for the newest report that it took part in
};

// A stable sort by a key of the latest snapshot. It reads each snapshot once, as they lie far apart in
// memory.
template <class KeyOf>
void sort_processes(std::vector<ProcessSnapshots>& processes, KeyOf key_of) {
  using Keyed = std::pair<std::decay_t<std::invoke_result_t<KeyOf, const Snapshot&>>, ProcessSnapshots>;
  std::vector<Keyed> keyed;
  keyed.reserve(processes.size());
  for (const ProcessSnapshots& process : processes)
    keyed.emplace_back(std::invoke(key_of, *process.latest), process);
  std::ranges::stable_sort(keyed, {}, &Keyed::first);
  std::ranges::transform(keyed, processes.begin(), &Keyed::second);
}

// What a process saw of its peers is in its heartbeats, and not in its live file. This gives each snapshot
// from a live file the sightings of its process's newest heartbeat among `others`.
void share_sightings(std::span<Snapshot* const> live, std::span<const Snapshot* const> others);

// A job is the set of processes that communicators link. The oldest job comes first, and so does its oldest
// process.
std::vector<std::vector<ProcessSnapshots>> group_into_jobs(std::span<const Snapshot* const> snapshots);

}  // namespace hangtrace
