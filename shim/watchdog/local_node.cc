#include "shim/watchdog/local_node.h"

#include <sys/statvfs.h>

#include "dump/format/borrow.h"
#include "shim/hardware/gpu_core.h"
#include "shim/stacks/threads.h"

namespace hangtrace {
namespace {

constexpr Duration kCpuWindow = std::chrono::milliseconds(250);
constexpr Duration kHastyCpuWindow = std::chrono::milliseconds(10);

std::string kept_name(const live::Header& header) {
  return live_name(header.pid, header.instance, kHangSuffix);
}

bool has_room_for(size_t bytes) {
  struct statvfs space{};
  return statvfs(live_folder().c_str(), &space) == 0 &&
         (space.f_blocks == 0 || space.f_bavail * space.f_frsize >= bytes + live::kLeftForTheJob);
}

}  // namespace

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
  return instance == pulse_.header().instance ? kept_
                                              : live::read_kept(view_of(instance).header(), Want::Detail);
}

Snapshot LocalNode::read(uint64_t instance, bool history, bool stacks) {
  const std::optional<Snapshot> kept = stacks ? read_kept(instance) : std::nullopt;
  Snapshot snapshot = read_records(instance, history || kept ? live::Depth::Full : live::Depth::Summary);
  if (!kept) return snapshot;
  borrow_detail(snapshot, *kept);
  snapshot.asked = live::mailbox_of(view_of(instance)).answered.get();
  return snapshot;
}

std::optional<Snapshot> LocalNode::saved(uint64_t instance, uint32_t round) {
  if (live::mailbox_of(view_of(instance)).saved_round.get() == round) return read_kept(instance);
  return read_records(instance, live::Depth::Full);
}

bool LocalNode::save(const Save& order) {
  const live::Header& header = pulse_.header();
  Snapshot snapshot = pulse_.snapshot(live::Depth::Full);
  const Duration window = std::min(snapshot.timeout / 32, order.hasty ? kHastyCpuWindow : kCpuWindow);
  const Clock::time_point deadline = Clock::now() + 2 * window;
  health_.ask();
  add_threads(snapshot, window, !order.hasty);
  health_.add_to(snapshot, deadline);
  snapshot.gpu_core = gpu_core_name();
  kept_ = std::move(snapshot);

  // A node's dumps go into one file, which has a limit.
  Folder folder(live_folder(), [](std::string_view /*text*/) {}, "");
  const Dump dump = Dump::of(*kept_);
  const auto share = [&](const Encoding& bytes) {
    return bytes.size() <= kMaxDumpSize / (neighbours_.size() + 2) && has_room_for(bytes.size()) &&
           folder.write(kept_name(header), bytes);
  };
  const bool shared = live::File::find(header.pid, header.instance) && share(Encoding(dump));
  if (!shared) folder.remove(kept_name(header));
  live::Mailbox& mailbox = live::mailbox_of(pulse_.view());
  if (order.asked != 0) mailbox.answered.set(order.asked);
  if (order.round != 0) {
    mailbox.saved_round.set(order.round);
  } else {
    mailbox.kept.add(1);
  }
  return shared;
}

}  // namespace hangtrace
