#include "shim/record/births.h"

#include <algorithm>
#include <cstdlib>

#include "shim/output.h"
#include "shim/record/identity.h"
#include "shim/stacks/memory.h"

namespace hangtrace {
namespace {

using Identity = live::CommunicatorRecord::Identity;

constexpr size_t kMaxOrphans = 64;

bool ids_are_reused() {
  const char* value = std::getenv("NCCL_COMM_ID");
  return value != nullptr && *value != 0;
}

void descend(Identity& child, const Communicator& parent, uint64_t salt) {
  child.parent = parent.identity.id;
  child.salt = salt;
  child.id = combine(child.parent, salt);
  child.reused_id = parent.identity.reused_id;
}

// The ranks that a shrink leaves out never call it, so it is counted only among those that are alike.
uint64_t next_salt(Communicator& parent, uint64_t kind) {
  parent.offspring.push_back(kind);
  return combine(kind, static_cast<uint64_t>(std::ranges::count(parent.offspring, kind)));
}

bool shrink(Identity& child, Communicator& parent, const Request& request) {
  if (request.list == nullptr || request.list_size <= 0) return false;
  std::vector<int32_t> excluded(request.list, request.list + request.list_size);
  std::ranges::sort(excluded);
  const auto own = std::ranges::lower_bound(excluded, parent.identity.rank);
  if (own != excluded.end() && *own == parent.identity.rank) return false;
  descend(child, parent, next_salt(parent, hash_bytes(excluded.data(), excluded.size() * sizeof(int32_t))));
  child.size = parent.identity.size - request.list_size;
  child.rank = parent.identity.rank - static_cast<int32_t>(own - excluded.begin());
  if (excluded.size() <= live::kExcluded) {
    child.excluded_count = static_cast<uint32_t>(excluded.size());
    std::ranges::copy(excluded, child.excluded);
  }
  return true;
}

}  // namespace

// The id holds an address and a secret, so only its hash is kept.
uint64_t Births::hash_unique_id(const Request& request, uint64_t& use) {
  const uint64_t hash = hash_bytes(request.unique_id, kUniqueIdSize);
  if (!ids_are_reused()) return hash;
  const uint64_t sized = combine(hash, static_cast<uint32_t>(request.size));
  const std::lock_guard lock(mutex_);
  use = combine(sized, static_cast<uint32_t>(request.rank));
  return combine(sized, uses_[use]++);
}

void Births::begin(const Request& request, Communicator* parent, std::vector<Birth>& births) {
  const Call call = request.arguments.call;
  Identity identity{.size = request.size, .rank = request.rank, .origin = static_cast<uint16_t>(call)};
  const int device =
      parent != nullptr ? static_cast<int>(parent->record->device.get()) - 1 : devices_.current_ordinal();
  uint64_t use = 0;
  const auto add = [&](Handle* slot, int on_device) {
    if (identity.rank < 0 || identity.rank >= identity.size) return;
    if (Communicator* communicator = communicators_.create(identity, on_device)) {
      births.push_back({communicator, identity, slot, nullptr, on_device, parent, use});
    } else {
      static std::once_flag once;
      std::call_once(once, warn, "more than 1024 communicators are open; the rest are not traced");
    }
  };
  const bool own_place = call == Call::CommSplit || call == Call::CommShrink ||
                         (call == Call::CommGrow && parent != nullptr) ||
                         (request.rank >= 0 && request.rank < request.size);
  if (request.created == nullptr || !own_place) return;

  if (call == Call::CommSplit && parent != nullptr) {
    const int color = request.arguments.peer;
    descend(identity, *parent, combine(++parent->splits, static_cast<uint32_t>(color)));
    births.push_back(
        {nullptr, identity, color != kNoColor ? request.created : nullptr, nullptr, device, parent});
  } else if (call == Call::CommShrink) {
    if (parent != nullptr && shrink(identity, *parent, request)) add(request.created, device);
  } else if (call == Call::CommGrow && parent != nullptr) {
    descend(identity, *parent, next_salt(*parent, static_cast<uint32_t>(request.size)));
    identity.rank = parent->identity.rank;
    if (request.unique_id != nullptr) identity.alias = hash_bytes(request.unique_id, kUniqueIdSize);
    add(request.created, device);
  } else if (call == Call::CommInitAll) {
    identity.id = random_id();
    for (identity.rank = 0; identity.rank < std::min<int>(request.size, live::kCommunicators);
         ++identity.rank) {
      add(request.created + identity.rank,
          request.list != nullptr ? std::max(request.list[identity.rank], -1) : identity.rank);
    }
  } else if (request.unique_id != nullptr && request.communicator == nullptr) {
    const bool grown = call == Call::CommGrow;
    identity.id = grown ? hash_bytes(request.unique_id, kUniqueIdSize) : hash_unique_id(request, use);
    identity.reused_id = !grown && ids_are_reused() ? 1 : 0;
    add(request.created, device);
  }
}

void Births::take_handle(Birth& birth, bool inside_call) noexcept {
  if (birth.slot == nullptr || birth.handle != nullptr) return;
  if (inside_call) {
    birth.handle = __atomic_load_n(birth.slot, __ATOMIC_ACQUIRE);
  } else if (const auto handle = read_value<uintptr_t>(reinterpret_cast<uintptr_t>(birth.slot));
             handle && read_value<uint64_t>(*handle)) {
    birth.handle = reinterpret_cast<Handle>(*handle);
  }
  if (birth.handle != nullptr && birth.communicator != nullptr)
    communicators_.bind(*birth.communicator, birth.handle);
}

void Births::finish(Birth birth) {
  if (birth.slot == nullptr) return;
  if (birth.handle == nullptr) {
    const std::lock_guard lock(mutex_);
    if (orphans_.size() < kMaxOrphans) orphans_.push_back(birth);
    any_orphans_ = true;
    return;
  }
  if (birth.communicator == nullptr) {
    if (queries_.size(birth.handle, &birth.identity.size) != result::kSuccess ||
        queries_.rank(birth.handle, &birth.identity.rank) != result::kSuccess) {
      return;
    }
    birth.communicator = communicators_.create(birth.identity, birth.device);
    if (birth.communicator == nullptr) return;
  }
  Communicator& communicator = *birth.communicator;
  if (communicator.state() != MemberState::Creating) return;
  if (queries_.device(birth.handle, &birth.device) == result::kSuccess) {
    communicator.record->device.set(static_cast<uint64_t>(birth.device) + 1);
    communicator.gpu = devices_.prepare(birth.device);
  }
  communicators_.bind(communicator, birth.handle);
  communicator.set_state(MemberState::Ready);
}

void Births::fail(const Birth& birth, int result) {
  if (result::is_rejection(result) && birth.parent != nullptr) {
    if (birth.communicator == nullptr) {
      --birth.parent->splits;
    } else if (!birth.parent->offspring.empty()) {
      birth.parent->offspring.pop_back();
    }
  } else if (result::is_rejection(result) && birth.use != 0) {
    const std::lock_guard lock(mutex_);
    --uses_[birth.use];
  }
  if (birth.communicator != nullptr) communicators_.retire(*birth.communicator, MemberState::Failed);
  // The retry will have the same id.
  if (birth.communicator != nullptr && result::is_rejection(result))
    birth.communicator->record->serial.set(0);
}

Communicator* Births::adopt(Handle handle, bool may_guess) {
  if (!any_orphans_ || handle == nullptr) return nullptr;
  Birth birth;
  {
    const std::lock_guard lock(mutex_);
    auto orphan = std::ranges::find_if(orphans_, [&](const Birth& kept) {
      return read_value<Handle>(reinterpret_cast<uintptr_t>(kept.slot)) == handle;
    });
    if (orphan == orphans_.end() && orphans_.size() == 1 && may_guess) orphan = orphans_.begin();
    if (orphan == orphans_.end()) return nullptr;
    birth = *orphan;
    orphans_.erase(orphan);
    any_orphans_ = !orphans_.empty();
  }
  birth.handle = handle;
  finish(birth);
  return communicators_.find(handle);
}

}  // namespace hangtrace
