#include "dump/log/excerpt.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <set>
#include <span>

#include "dump/format/summary.h"
#include "dump/log/code.h"

namespace hangtrace {
namespace {

constexpr size_t kNameKept = 64;
constexpr size_t kPeersFirst = 8;     // of a communicator's send and receive channels; the rest come last
constexpr size_t kExcludedKept = 8;   // with more, the member that a shrink lacks is not named
constexpr size_t kItemsTried = 512;   // more than any line holds
constexpr uint64_t kLooksBehind = 2;  // checkpoints before the last finished operation
constexpr size_t kLooksAhead = 8;     // checkpoints between that and the last call

// One thing that an excerpt may hold. It brings along whatever it refers to.
struct Item {
  enum class Kind : uint8_t { Membership, Channel, Pending, Checkpoint, Finished, Uuid };
  Kind kind;
  uint32_t index;  // of a membership, a pending operation, a device, or else a channel
  uint64_t position = 0;
};
using Kind = Item::Kind;

auto indices(const auto& list) { return std::views::iota(0U, static_cast<uint32_t>(list.size())); }

template <class Key>
std::vector<uint32_t> sorted_indices(const auto& list, Key key) {
  std::vector<uint32_t> order(list.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](uint32_t i) { return key(list[i]); });
  return order;
}

// Ranks the parts of a snapshot by what they add to a verdict.
class Ranking {
 public:
  Ranking(const Snapshot& snapshot, const Operation* wait) : snapshot_(snapshot) {
    const std::vector<Channel>& channels = snapshot.channels;
    if (wait != nullptr) add_pending(static_cast<uint32_t>(wait - snapshot.pending.data()));
    add_largest_communicator();
    if (!snapshot.devices.empty()) items.push_back({Kind::Uuid, 0});
    for (const uint32_t i :
         sorted_indices(snapshot.pending, [](const Operation& one) { return -one.waited; }))
      add_pending(i);

    const std::vector<uint32_t> recent = sorted_indices(channels, [&](const Channel& channel) {
      return std::tuple(snapshot.memberships[channel.membership].state > MemberState::Ready,
                        on_host(channel.flow), channel.quiet);
    });
    std::vector<uint32_t> telling;  // where a disagreement would have stopped the job
    telling.reserve(snapshot.pending.size() + 1);
    for (const Operation& operation : snapshot.pending) telling.push_back(operation.channel);
    if (!recent.empty()) telling.push_back(recent.front());
    if (!telling.empty()) add_past(telling.front(), 0);

    std::vector<size_t> peers(snapshot.memberships.size());
    for (const uint32_t i : recent) {
      if (!has_peer(channels[i].flow) || peers[channels[i].membership]++ < kPeersFirst)
        items.push_back({Kind::Channel, i});
    }
    for (const uint32_t i : indices(snapshot.memberships)) items.push_back({Kind::Membership, i});
    for (const uint32_t i : recent) {
      if (peers[channels[i].membership] > kPeersFirst) items.push_back({Kind::Channel, i});
    }
    for (const uint32_t i : indices(snapshot.devices)) items.push_back({Kind::Uuid, i});
    for (const uint32_t i : recent) add_past(i, 0);
    for (const uint32_t i : telling) add_past(i, kLooksBehind);
    for (const uint32_t i : recent) items.push_back({Kind::Checkpoint, i, channels[i].issued});
    // Hosts that ran ahead may disagree about calls that no GPU has reached.
    for (size_t back = 1; back <= kLooksAhead; ++back) {
      for (const uint32_t i : recent) {
        const std::vector<Checkpoint>& checkpoints = channels[i].checkpoints;
        if (back >= checkpoints.size()) continue;
        const uint64_t position = checkpoints[checkpoints.size() - 1 - back].position;
        if (position > channels[i].finished) items.push_back({Kind::Checkpoint, i, position});
      }
    }
    if (items.size() > kItemsTried) items.erase(items.begin() + kItemsTried, items.end());
  }

  std::vector<Item> items;

 private:
  // It links the job, and numbers the ranks if the launcher does not.
  void add_largest_communicator() {
    const Membership* largest = snapshot_.anchor();
    for (const uint32_t i : indices(snapshot_.memberships)) {
      if (snapshot_.memberships[i].id == largest->id) items.push_back({Kind::Membership, i});
    }
  }

  void add_pending(uint32_t index) {
    const Operation& operation = snapshot_.pending[index];
    items.push_back({Kind::Pending, index});
    items.push_back({Kind::Checkpoint, operation.channel, operation.position});
  }

  void add_past(uint32_t channel, uint64_t depth) {
    const uint64_t finished = snapshot_.channels[channel].finished;
    for (uint64_t back = 0; back <= depth && back < finished; ++back)
      items.push_back({Kind::Checkpoint, channel, finished - back});
    items.push_back({Kind::Finished, channel});
  }

  const Snapshot& snapshot_;
};

// Threads and streams are only compared, so small numbers do for them.
uint32_t small_number(std::map<uint64_t, uint32_t>& numbers, uint64_t value) {
  return numbers.try_emplace(value, numbers.size()).first->second;
}

// The newest finished collective that every member had to reach. It shows which other lines are outdated.
std::map<uint32_t, Operation> last_joint_operations(const Snapshot& snapshot) {
  std::map<uint32_t, Operation> last;
  if (!snapshot.detail) return last;
  for (const Operation& operation : snapshot.detail->history) {
    if (is_finished_by_all(operation)) last[operation.channel] = operation;
  }
  return last;
}

class Excerpt {
 public:
  Excerpt(const Snapshot& whole, std::span<const Item> items) : whole_(whole) {
    for (const Item& item : items) {
      if (item.kind == Kind::Uuid) uuids_.insert(item.index);
      if (item.kind == Kind::Membership) memberships_[item.index];
      if (item.kind == Kind::Pending) pending_.insert(item.index);
      if (item.kind == Kind::Checkpoint) checkpoints_.insert({item.index, item.position});
      if (item.kind == Kind::Finished) finished_.insert(item.index);
      if (item.kind == Kind::Channel || item.kind == Kind::Pending) {
        const uint32_t channel = item.kind == Kind::Channel ? item.index : whole.pending[item.index].channel;
        memberships_[whole.channels[channel].membership];
        if (item.kind == Kind::Pending || has_peer(whole.channels[channel].flow)) channels_[channel];
      }
    }
  }

  Snapshot make(const std::map<uint32_t, Operation>& joint) && {
    copy_memberships();
    copy_channels();
    copy_pending();
    for (const uint32_t i : indices(whole_.devices)) {
      Device device = whole_.devices[i];
      if (!uuids_.contains(i)) device.uuid.clear();
      device.fault = device.fault.substr(0, kNameKept);
      if (!device.uuid.empty() || !device.fault.empty()) part_.devices.push_back(std::move(device));
    }
    part_.detail = std::make_shared<Detail>();
    for (const auto& [channel, operation] : joint) {
      if (!finished_.contains(channel) || !channels_.contains(channel)) continue;
      part_.detail->history.push_back({.channel = channels_[channel],
                                       .position = operation.position,
                                       .arguments = operation.arguments,
                                       .gpu = operation.gpu});
    }
    if (whole_.detail) {
      part_.detail->sites = whole_.detail->sites;
      part_.detail->modules = whole_.detail->modules;
    }
    return std::move(part_);
  }

 private:
  void copy_memberships() {
    const bool grown = std::ranges::any_of(whole_.memberships, &Membership::alias);
    std::map<uint64_t, uint32_t> threads;
    for (auto& [from, to] : memberships_) {
      to = static_cast<uint32_t>(part_.memberships.size());
      Membership& member = part_.memberships.emplace_back(whole_.memberships[from]);
      member.thread = small_number(threads, member.thread);
      const bool creating = member.state == MemberState::Creating;
      if (!creating || member.excluded.size() > kExcludedKept) member.excluded.clear();
      if (!creating && !grown) member.parent = member.salt = 0;
    }
    // The home names the job. Without one, the first communicator does.
    if (!part_.memberships.empty() && part_.memberships[0].id != whole_.home) part_.home = whole_.home;
  }

  // A communicator that lacks a channel has not used it, except that a partial snapshot may lack peers.
  void copy_channels() {
    for (const uint32_t from : indices(whole_.channels)) {
      Channel channel = whole_.channels[from];
      const auto membership = memberships_.find(channel.membership);
      if (membership == memberships_.end()) continue;
      if (!channels_.contains(from)) {
        part_.partial = part_.partial || has_peer(channel.flow);
        const bool implied = channel.flow == Flow::Creation && channel.finished == channel.issued;
        if (has_peer(channel.flow) || implied) continue;
      }
      channels_[from] = static_cast<uint32_t>(part_.channels.size());
      channel.membership = membership->second;
      std::erase_if(channel.checkpoints, [&](const Checkpoint& checkpoint) {
        return !checkpoints_.contains({from, checkpoint.position});
      });
      part_.channels.push_back(std::move(channel));
    }
  }

  void copy_pending() {
    std::map<uint64_t, uint32_t> streams;
    for (const uint32_t from : pending_) {
      Operation& operation = part_.pending.emplace_back(whole_.pending[from]);
      operation.channel = channels_[operation.channel];
      operation.stream = small_number(streams, operation.stream);
      operation.thread = 0;
      operation.host_time = operation.gpu_time = {};
    }
    part_.partial = part_.partial || pending_.size() < whole_.pending.size();
  }

  const Snapshot& whole_;
  // Field by field, so that what a snapshot gains later stays out of this version of the code.
  Snapshot part_{.instance = whole_.instance,
                 .host = whole_.host.substr(0, kNameKept),
                 .pid = whole_.pid,
                 .job_name = whole_.job_name.substr(0, kNameKept),
                 .restart = whole_.restart,
                 .launcher_rank = whole_.launcher_rank,
                 .launcher_size = whole_.launcher_size,
                 .nccl_version = whole_.nccl_version,
                 .driver_version = whole_.driver_version,
                 .timeout = whole_.timeout,
                 .marks = whole_.marks,
                 .clock = whole_.clock,
                 .started = whole_.started,
                 .pulse = whole_.pulse,
                 .started_wall = whole_.started_wall,
                 .partial = whole_.partial,
                 .lost = whole_.lost,
                 .limits = whole_.limits,
                 .activity = Activity::Opaque,  // a line has no stacks
                 .device_type = whole_.device_type};
  std::map<uint32_t, uint32_t> memberships_;  // from an index in the whole to that in the part
  std::map<uint32_t, uint32_t> channels_;
  std::set<uint32_t> pending_;
  std::set<uint32_t> finished_;
  std::set<uint32_t> uuids_;
  std::set<std::pair<uint32_t, uint64_t>> checkpoints_;
};

}  // namespace

std::string excerpt_code(const Snapshot& snapshot, const Operation* wait, size_t room) {
  const std::vector<Item> items = Ranking(snapshot, wait).items;
  const auto joint = last_joint_operations(snapshot);
  const auto code = [&](size_t count) {
    return to_code(Excerpt(snapshot, std::span(items).first(count)).make(joint));
  };
  if (std::string all = code(items.size()); all.size() <= room) return all;
  size_t fits = std::min<size_t>(1, items.size());
  for (size_t too_many = items.size(); fits + 1 < too_many;) {
    const size_t count = std::midpoint(fits, too_many);
    (code(count).size() <= room ? fits : too_many) = count;
  }
  return code(fits);
}

}  // namespace hangtrace
