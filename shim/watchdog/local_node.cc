#include "shim/watchdog/local_node.h"

#include <sys/statvfs.h>

#include "shim/stacks/threads.h"

namespace hangtrace {
namespace {

constexpr Duration kCpuWindow = std::chrono::milliseconds(250);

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
  Snapshot snapshot = file.read(depth);
  // Until it has ended, its last dump may not be in the exchange.
  if (held && snapshot.exited) snapshot.exited = snapshot.terminated = false;
  if (held) snapshot.exit_status = 0;
  return snapshot;
}

std::optional<Snapshot> LocalNode::read_kept(uint64_t instance) const {
  if (instance == pulse_.header().instance) return kept_;
  const Descriptor file =
      open_in(open_private_folder(live_folder(), false), kept_name(view_of(instance).header()));
  std::optional<Dump> dump = try_to_read(file, Want::Detail);
  return dump ? std::optional(std::move(dump->snapshots.front())) : std::nullopt;
}

Snapshot LocalNode::read(uint64_t instance, bool history, bool stacks) {
  const live::View view = view_of(instance);
  const auto is_still = [&] {
    return live::mailbox_of(view).saved_call.get() == view.header().last_id.get() + 1;
  };
  if (const std::optional<Snapshot> kept = stacks && is_still() ? read_kept(instance) : std::nullopt) {
    Snapshot state = read_records(instance, live::Depth::State);
    // The history refers to channels by their index.
    if (is_still() && kept->channels.size() == state.channels.size()) {
      state.activity = kept->activity;
      state.detail = kept->detail;
      return state;
    }
  }
  return read_records(instance, history ? live::Depth::Full : live::Depth::Summary);
}

std::optional<Snapshot> LocalNode::saved(uint64_t instance, uint32_t round) {
  if (live::mailbox_of(view_of(instance)).saved_round.get() == round) return read_kept(instance);
  return read_records(instance, live::Depth::Full);
}

bool LocalNode::save(uint32_t round) {
  const live::Header& header = pulse_.header();
  const uint64_t call = header.last_id.get();
  Snapshot snapshot = pulse_.snapshot(live::Depth::Full);
  add_threads(snapshot, std::min(snapshot.timeout / 32, kCpuWindow));
  kept_ = std::move(snapshot);

  // A node's dumps go into one file, which has a limit.
  Folder folder(live_folder(), [](std::string_view /*text*/) {}, "");
  const std::string bytes = neighbours_.size() != 0 ? encode(*kept_) : "";
  const bool shared = !bytes.empty() && bytes.size() <= kMaxDumpSize / (neighbours_.size() + 2) &&
                      has_room_for(bytes.size()) && folder.write(kept_name(header), bytes);
  if (!shared) folder.remove(kept_name(header));
  live::Mailbox& mailbox = live::mailbox_of(pulse_.view());
  mailbox.saved_call.set(call + 1);
  if (round != 0) mailbox.saved_round.set(round);
  return shared;
}

}  // namespace hangtrace
