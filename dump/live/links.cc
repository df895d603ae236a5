#include "dump/live/links.h"

#include <map>

#include "dump/format/periods.h"

namespace hangtrace::live {
namespace {

Duration between(uint64_t earlier, uint64_t later) {
  return Duration(static_cast<int64_t>(std::min(later - std::min(earlier, later), uint64_t{3} << 60)));
}

// By hash and place, the index of each that is added.
using TrafficIndex = std::map<std::pair<uint64_t, int32_t>, size_t>;

TrafficIndex add_traffic(const LinkTable& table, Snapshot& snapshot) {
  TrafficIndex index;
  for (const ContextRecord& record :
       std::span(table.contexts, std::min<uint64_t>(table.contexts_used.get(), kCommunicators))) {
    const Context context(record.context.get());
    const auto is_its = [&, id = record.communicator.get()](const Membership& member) {
      return member.id == id && member.rank == context.place() && member.state == MemberState::Ready;
    };
    if (context.bits() == 0 || record.confused.get() != 0 ||
        std::ranges::none_of(snapshot.memberships, is_its))
      continue;
    index[{context.hash(), context.place()}] = snapshot.traffic.size();
    snapshot.traffic.push_back(
        {record.communicator.get(), context.place(), context.hash(), snapshot.pulse - snapshot.started});
  }
  return index;
}

}  // namespace

void read_links(const LinkTable& table, Snapshot& snapshot) {
  snapshot.counting = static_cast<Counting>(table.counting.get());
  if ((snapshot.limits & bit_of(Limit::Links)) != 0) return;
  const uint64_t sampled = table.sampled.get();
  const TrafficIndex index = add_traffic(table, snapshot);
  for (uint32_t slot = 0; slot < kLinks && !index.empty(); ++slot) {
    const uint64_t key = table.keys[slot].get();
    if (key <= kFreeAgain) continue;
    const LinkRecord& link = table.links[slot];
    const LinkRecord::Identity identity = peek(link.identity);
    auto owner = index.find({identity.hash, identity.place});
    // These are the steps of another process's member.
    if (owner == index.end()) owner = index.lower_bound({identity.hash, 0});
    if (identity.key() != key || owner == index.end() || owner->first.first != identity.hash) continue;

    Traffic& traffic = snapshot.traffic[owner->second];
    // Work that has only just come wakes it.
    const bool rests = between(link.ran.get(), sampled) >= settled_after(snapshot.timeout) &&
                       link.told.get() == link.expected.get();
    traffic.ends.push_back({identity.place, identity.peer, identity.channel, identity.sends != 0,
                            identity.paired != 0, link.expected.get(), link.posted.get(), link.moved.get(),
                            identity.sends != 0 ? 0 : link.passed.get(), link.open.get() != 0,
                            !rests                   ? Proxy::Runs
                            : link.exited.get() != 0 ? Proxy::Exited
                                                     : Proxy::Sleeps});
    traffic.quiet =
        std::min(traffic.quiet,
                 link.progress() == link.seen.get() ? between(link.changed.get(), sampled) : Duration{});
  }
}

}  // namespace hangtrace::live
