#include "shim/watchdog/local_node.h"

#include "dump/format/borrow.h"

namespace hangtrace {

live::View LocalNode::view_of(uint64_t instance) const {
  return instance == pulse_.header().instance ? pulse_.view() : neighbours_.file(instance).view();
}

Snapshot LocalNode::read_records(uint64_t instance, live::Depth depth) {
  if (instance == pulse_.header().instance) return pulse_.snapshot(depth);
  const live::File& file = neighbours_.file(instance);
  const bool held = file.held();
  Snapshot snapshot = file.read(depth, &bookmarks_[instance]);
  // Until it has ended, its last dump may not be in the exchange.
  if (held && snapshot.exited) snapshot.exited = snapshot.terminated = false;
  if (held) snapshot.exit_status = 0;
  return snapshot;
}

std::optional<Snapshot> LocalNode::read_kept(uint64_t instance) const {
  return instance == pulse_.header().instance ? saver_.last()
                                              : live::read_kept(view_of(instance).header(), Want::Detail);
}

Snapshot LocalNode::read(uint64_t instance, bool history, bool stacks) {
  // Read first, since it is set after the stacks are kept.
  const uint64_t answered = live::mailbox_of(view_of(instance)).answered.get();
  const std::optional<Snapshot> kept = stacks ? read_kept(instance) : std::nullopt;
  Snapshot snapshot = read_records(instance, history || kept ? live::Depth::Full : live::Depth::Summary);
  if (!kept) return snapshot;
  borrow_detail(snapshot, *kept);
  snapshot.asked = answered;
  return snapshot;
}

std::optional<Snapshot> LocalNode::saved(uint64_t instance, uint32_t round) {
  if (live::mailbox_of(view_of(instance)).saved_round.get() == round) return read_kept(instance);
  return read_records(instance, live::Depth::Full);
}

}  // namespace hangtrace
