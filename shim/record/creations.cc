#include "shim/record/creations.h"

#include <algorithm>

#include "dump/base/random.h"
#include "shim/stacks/memory.h"

namespace hangtrace {
namespace {

using Identity = live::CommunicatorRecord::Identity;

constexpr size_t kMaxUnclaimed = 64;

// The id holds an address and a secret, so only its hash is kept.
uint64_t hash_of_id(const Request& request) {
  return hash_bytes(request.unique_id.data(), request.unique_id.size());
}

void descend(Identity& child, const Communicator& parent, uint64_t salt) {
  child.parent = parent.identity.id;
  child.salt = salt;
  child.id = combine(child.parent, salt);
  child.reused_id = parent.identity.reused_id;
}

// The ranks that a shrink leaves out never call it, so it is counted only among those that are alike.
uint64_t next_salt(Communicator& parent, uint64_t kind) {
  parent.child_salts.push_back(kind);
  return combine(kind, static_cast<uint64_t>(std::ranges::count(parent.child_salts, kind)));
}

bool shrink(Identity& child, Communicator& parent, const Request& request) {
  if (request.list.empty()) return false;
  std::vector<int32_t> excluded(request.list.begin(), request.list.end());
  std::ranges::sort(excluded);
  const auto own = std::ranges::lower_bound(excluded, parent.identity.rank);
  if (own != excluded.end() && *own == parent.identity.rank) return false;
  descend(child, parent, next_salt(parent, hash_bytes(excluded.data(), excluded.size() * sizeof(int32_t))));
  child.size = parent.identity.size - static_cast<int32_t>(excluded.size());
  child.rank = parent.identity.rank - static_cast<int32_t>(own - excluded.begin());
  if (excluded.size() <= live::kExcluded) {
    child.excluded_count = static_cast<uint32_t>(excluded.size());
    std::ranges::copy(excluded, child.excluded);
  }
  return true;
}

void inherit_resources(Creation& child, const Request& request) {
  const Communicator* parent = child.parent;
  child.sharing = request.sharing.value_or(parent != nullptr ? parent->sharing : Sharing{});
  if (parent == nullptr || parent->state() == MemberState::Aborted) return;
  const Sharing shares = request.source->sharing_in_effect(parent->sharing);
  const Call call = request.arguments.call;
  if ((call == Call::CommSplit && shares.splits) || (call == Call::CommShrink && shares.shrinks))
    child.family = parent->family;
}

}  // namespace

uint64_t Creations::next_id(const Request& request, uint64_t& use) {
  if (!request.source->reuses_ids()) return hash_of_id(request);
  const uint64_t sized = combine(hash_bytes(request.unique_id.data(), request.source->reused_id_size),
                                 static_cast<uint32_t>(request.size));
  const std::lock_guard lock(mutex_);
  use = combine(sized, static_cast<uint32_t>(request.rank));
  return combine(sized, uses_[use]++);
}

void Creations::begin(const Request& request, Communicator* parent, live::BirthRecord birth,
                      std::vector<Creation>& creations) {
  const Call call = request.arguments.call;
  Identity identity{.size = request.size, .rank = request.rank, .origin = static_cast<uint16_t>(call)};
  const int device =
      parent != nullptr ? static_cast<int>(parent->record->device.get()) - 1 : devices_.current_ordinal();
  uint64_t use = 0;
  const auto add = [&](Handle* slot, int on_device) {
    if (identity.rank < 0 || identity.rank >= identity.size) return;
    Communicator* communicator = communicators_.create(identity, on_device, birth);
    if (communicator == nullptr) communicator = communicators_.stand_in(nullptr);
    if (communicator == nullptr) return;
    creations.push_back({request.source, communicator, identity, slot, nullptr, on_device, parent, use});
    inherit_resources(creations.back(), request);
  };
  const bool own_place = call == Call::CommSplit || call == Call::CommShrink ||
                         (call == Call::CommGrow && parent != nullptr) ||
                         (request.rank >= 0 && request.rank < request.size);
  if (request.created == nullptr || !own_place) return;

  if (parent != nullptr && parent->stands_in) {
    creations.push_back(
        {request.source, parent, identity, request.stays_out ? nullptr : request.created, nullptr, device});
  } else if (call == Call::CommSplit && parent != nullptr) {
    descend(identity, *parent, combine(++parent->splits, static_cast<uint32_t>(request.arguments.peer)));
    creations.push_back({request.source, nullptr, identity, request.stays_out ? nullptr : request.created,
                         nullptr, device, parent});
    creations.back().birth = birth;
    inherit_resources(creations.back(), request);
  } else if (call == Call::CommShrink) {
    if (parent != nullptr && shrink(identity, *parent, request)) add(request.created, device);
  } else if (call == Call::CommGrow && parent != nullptr) {
    descend(identity, *parent, next_salt(*parent, static_cast<uint32_t>(request.size)));
    identity.rank = parent->identity.rank;
    if (!request.unique_id.empty()) identity.alias = hash_of_id(request);
    add(request.created, device);
  } else if (call == Call::CommInitAll) {
    identity.id = random_id();
    for (identity.rank = 0; identity.rank < std::min<int>(request.size, live::kCommunicators);
         ++identity.rank) {
      add(request.created + identity.rank,
          !request.list.empty() ? std::max(request.list[identity.rank], -1) : identity.rank);
    }
  } else if (!request.unique_id.empty() && request.communicator == nullptr) {
    const bool grown = call == Call::CommGrow;
    identity.id = grown ? hash_of_id(request) : next_id(request, use);
    identity.reused_id = !grown && request.source->reuses_ids() ? 1 : 0;
    add(request.created, device);
  }
}

void Creations::take_handle(Creation& creation, bool inside_call) {
  if (creation.slot == nullptr || creation.handle != nullptr) return;
  if (inside_call) {
    creation.handle = __atomic_load_n(creation.slot, __ATOMIC_ACQUIRE);
  } else if (const auto handle = read_value<uintptr_t>(reinterpret_cast<uintptr_t>(creation.slot));
             handle && read_value<uint64_t>(*handle)) {
    creation.handle = reinterpret_cast<Handle>(*handle);
  }
  if (creation.handle != nullptr && creation.communicator != nullptr)
    communicators_.bind(*creation.communicator, creation.handle);
}

void Creations::finish(Creation creation) {
  if (creation.slot == nullptr) return;
  if (creation.handle == nullptr) {
    const std::lock_guard lock(mutex_);
    if (unclaimed_.size() < kMaxUnclaimed) unclaimed_.push_back(creation);
    any_unclaimed_ = true;
    return;
  }
  if (creation.communicator == nullptr) {
    const std::optional<CallSource::Place> place = creation.source->place_of(creation.handle);
    if (!place) return;
    creation.identity.size = place->size;
    creation.identity.rank = place->rank;
    creation.communicator = communicators_.create(creation.identity, creation.device, creation.birth);
  }
  const bool has_room = creation.communicator != nullptr && !creation.communicator->stands_in;
  if (has_room && creation.communicator->state() != MemberState::Creating) {
    links_.doubt_all();
    return;
  }
  // A stand-in may be finished before the communicator is ready to be asked.
  const std::optional<int> device = has_room ? creation.source->device_of(creation.handle) : creation.device;
  device::Gpu* gpu = device ? devices_.prepare(*device) : nullptr;
  if (!has_room) {
    if (Communicator* stand_in = communicators_.stand_in(gpu))
      communicators_.bind(*stand_in, creation.handle);
    return;
  }
  Communicator& communicator = *creation.communicator;
  if (device) communicator.record->device.set(static_cast<uint64_t>(*device) + 1);
  communicator.gpu = gpu;
  communicator.sharing = creation.sharing;
  if (creation.family != 0) communicator.family = creation.family;
  communicators_.bind(communicator, creation.handle);
  links_.claim(creation.identity.id, creation.identity.size, creation.identity.rank);
  communicator.set_state(MemberState::Ready);
  any_ready_ = true;
}

void Creations::fail(const Creation& creation, Result result) {
  if (!result.rejected()) links_.doubt_all();
  if (result.rejected() && creation.parent != nullptr) {
    if (creation.communicator == nullptr) {
      --creation.parent->splits;
    } else if (!creation.parent->child_salts.empty()) {
      creation.parent->child_salts.pop_back();
    }
  } else if (result.rejected() && creation.use != 0) {
    const std::lock_guard lock(mutex_);
    --uses_[creation.use];
  }
  if (creation.communicator == nullptr || creation.communicator->stands_in) return;
  communicators_.retire(*creation.communicator, MemberState::Failed);
  // The retry will have the same id.
  if (result.rejected()) creation.communicator->record->serial.set(0);
}

Communicator* Creations::adopt(Handle handle, bool may_guess) {
  if (!any_unclaimed_ || handle == nullptr) return nullptr;
  Creation creation;
  {
    const std::lock_guard lock(mutex_);
    auto unclaimed = std::ranges::find_if(unclaimed_, [&](const Creation& kept) {
      return read_value<Handle>(reinterpret_cast<uintptr_t>(kept.slot)) == handle;
    });
    if (unclaimed == unclaimed_.end() && unclaimed_.size() == 1 && may_guess) unclaimed = unclaimed_.begin();
    if (unclaimed == unclaimed_.end()) return nullptr;
    creation = *unclaimed;
    unclaimed_.erase(unclaimed);
    any_unclaimed_ = !unclaimed_.empty();
  }
  creation.handle = handle;
  finish(creation);
  return communicators_.find(handle);
}

}  // namespace hangtrace
