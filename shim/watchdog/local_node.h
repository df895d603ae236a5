// The snapshots of this process and its neighbours, for the dumps that it writes.
#pragma once

#include <map>

#include "dump/exchange/errands.h"
#include "shim/watchdog/neighbours.h"
#include "shim/watchdog/pulse.h"
#include "shim/watchdog/saver.h"

namespace hangtrace {

class LocalNode final : public Node {
 public:
  LocalNode(Pulse& pulse, const Neighbours& neighbours, const Saver& saver)
      : pulse_(pulse), neighbours_(neighbours), saver_(saver) {}

  Snapshot read(uint64_t instance, bool history, bool stacks) override;
  std::optional<Snapshot> saved(uint64_t instance, uint32_t round) override;

 private:
  [[nodiscard]] live::View view_of(uint64_t instance) const;
  Snapshot read_records(uint64_t instance, live::Depth depth);
  [[nodiscard]] std::optional<Snapshot> read_kept(uint64_t instance) const;

  Pulse& pulse_;
  const Neighbours& neighbours_;
  const Saver& saver_;
  std::map<uint64_t, live::Bookmark> bookmarks_;  // by neighbour
};

}  // namespace hangtrace
