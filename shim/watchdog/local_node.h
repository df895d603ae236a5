// The snapshots of this process and its neighbours, for the dumps that it writes.
#pragma once

#include <map>

#include "dump/exchange/errands.h"
#include "dump/exchange/folder.h"
#include "shim/watchdog/health.h"
#include "shim/watchdog/neighbours.h"
#include "shim/watchdog/pulse.h"

namespace hangtrace {

// Only a process can take its own stacks. It keeps that dump beside its live file, where its spokesman finds
// it and a kill does not lose it.
class LocalNode final : public Node {
 public:
  LocalNode(Pulse& pulse, const Neighbours& neighbours, Health& health)
      : pulse_(pulse), neighbours_(neighbours), health_(health) {}

  Snapshot read(uint64_t instance, bool history, bool stacks) override;
  std::optional<Snapshot> saved(uint64_t instance, uint32_t round) override;
  bool save(const Save& order) override;

 private:
  [[nodiscard]] live::View view_of(uint64_t instance) const;
  Snapshot read_records(uint64_t instance, live::Depth depth);
  [[nodiscard]] std::optional<Snapshot> read_kept(uint64_t instance) const;

  Pulse& pulse_;
  const Neighbours& neighbours_;
  Health& health_;
  std::optional<Snapshot> kept_;
  std::map<uint64_t, live::Bookmark> bookmarks_;  // by neighbour
};

}  // namespace hangtrace
