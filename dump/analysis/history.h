// Looks things up in one snapshot's history.
#pragma once

#include <map>
#include <optional>

#include "dump/format/snapshot.h"

namespace hangtrace {

// The operations of a channel that the snapshot still holds, by position. The snapshot must outlive it.
class History {
 public:
  // It leaves out the positions up to `floor`.
  History(const Snapshot& snapshot, uint32_t channel, uint64_t floor = 0);

  [[nodiscard]] bool contains(uint64_t position) const { return index_of(position).has_value(); }
  [[nodiscard]] std::optional<Operation> find(uint64_t position) const;
  // The first position after that one, and the last of all. They are 0 if there is none.
  [[nodiscard]] uint64_t after(uint64_t position) const;
  [[nodiscard]] uint64_t last() const;

 private:
  void add(uint64_t position, uint32_t index);
  [[nodiscard]] std::optional<uint32_t> index_of(uint64_t position) const;

  const Snapshot* snapshot_;
  // Of consecutive positions, by the first: indexes into the detail's history, followed by the pending.
  std::map<uint64_t, std::vector<uint32_t>> runs_;
  mutable std::optional<OperationList::Cursor> cursor_;
};

// The recorded checkpoints of a channel and one for each position in its history from `floor` on; empty if
// that adds none.
std::vector<Checkpoint> derive_checkpoints(const Snapshot& snapshot, uint32_t channel,
                                           const std::vector<Checkpoint>& recorded, uint64_t floor);
// Null if there is none at that position.
const Digest* digest_at(const std::vector<Checkpoint>& checkpoints, uint64_t position);

// Null if the snapshot has no detail or the operation no call site.
const Stack* call_site(const Snapshot& snapshot, uint32_t site);

// Equal in two processes when they made a call from the same lines of the same program; 0 if unknown.
uint64_t site_key(const Snapshot& snapshot, uint32_t site);

// The exception that was being handled when the call was made, or null.
const Exception* exception_at(const Snapshot& snapshot, const Operation& operation);

}  // namespace hangtrace
