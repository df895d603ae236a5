// Step one: which snapshots belong to one job.
#pragma once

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

struct ProcessSnapshots {
  const Snapshot* latest = nullptr;
  const Snapshot* saved = nullptr;  // for the newest report that it took part in
};

// A job is the set of processes that communicators link. The oldest job comes first.
std::vector<std::vector<ProcessSnapshots>> group_into_jobs(std::span<const Snapshot* const> snapshots);

}  // namespace hangtrace
