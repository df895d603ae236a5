#include "shim/nccl/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "shim/base/output.h"
#include "shim/nccl/symbols.h"

namespace hangtrace::nccl {
namespace {

// A library of NCCL's shape.
struct Flavour {
  std::string_view soname;  // how it starts
  std::string_view name;
  uint32_t newest_known;  // major * 100 + minor
  bool uses_cuda;
};

// A library with any other name is taken for the first.
constexpr Flavour kFlavours[] = {
    {"libnccl", "NCCL", 232, true},
    {"librccl", "RCCL", 230, false},
};

// They are set before the first communicator is recorded, and never again.
using Query = int (*)(Handle, int*);
Query query_size = nullptr;
Query query_rank = nullptr;
Query query_device = nullptr;

template <class Function>
bool find(Function& function, const char* name) {
  function = reinterpret_cast<Function>(find_in_traced_copy(name));
  return function != nullptr;
}

std::optional<CallSource::Description> describe() {
  if (!find(query_size, "ncclCommCount") || !find(query_rank, "ncclCommUserRank") ||
      !find(query_device, "ncclCommCuDevice")) {
    warn("this NCCL lacks ncclCommCount, ncclCommUserRank or ncclCommCuDevice; the job is not traced");
    return std::nullopt;
  }
  int (*query_version)(int*) = nullptr;
  int answer = 0;
  const auto version = static_cast<uint32_t>(
      find(query_version, "ncclGetVersion") && query_version(&answer) == kSuccess ? answer : 0);
  const Flavour* named = std::ranges::find_if(
      kFlavours, [](const Flavour& one) { return traced_soname().starts_with(one.soname); });
  const Flavour& flavour = named != std::end(kFlavours) ? *named : kFlavours[0];
  if (version / 100 > flavour.newest_known) {
    warn(
        fmt::format("{} {}.{} is newer than {}.{}, the newest that this hangtrace knows; calls that it adds "
                    "are not traced",
                    flavour.name, version / 10000, version / 100 % 100, flavour.newest_known / 100,
                    flavour.newest_known % 100));
  }
  // It gives one static buffer for all communicators.
  const char* (*last_error)(Handle) = nullptr;
  return CallSource::Description{
      version, flavour.uses_cuda, "NCCL_",
      {},      nullptr,           find(last_error, "ncclGetLastError") ? last_error(nullptr) : nullptr};
}

bool reuses_ids() {
  const char* value = std::getenv("NCCL_COMM_ID");
  return value != nullptr && *value != 0;
}

// The bootstrap's handle: a magic number and an address. NCCL 2.22 leaves what follows it uninitialised.
constexpr size_t kHandleSize = 40;

Sharing sharing_in_effect(Sharing configured) {
  const auto overridden = [](const char* name, bool otherwise) {
    const char* value = std::getenv(name);
    return value != nullptr && *value != 0 ? std::strtol(value, nullptr, 0) != 0 : otherwise;
  };
  return {overridden("NCCL_COMM_SPLIT_SHARE_RESOURCES", configured.splits),
          overridden("NCCL_COMM_SHRINK_SHARE_RESOURCES", configured.shrinks)};
}

std::optional<CallSource::Place> place_of(Handle comm) {
  CallSource::Place place;
  const bool known = query_size(comm, &place.size) == kSuccess && query_rank(comm, &place.rank) == kSuccess;
  return known ? std::optional(place) : std::nullopt;
}

std::optional<int> device_of(Handle comm) {
  int device = 0;
  return query_device(comm, &device) == kSuccess ? std::optional(device) : std::nullopt;
}

}  // namespace

constexpr CallSource kSource{describe, reuses_ids, kHandleSize, sharing_in_effect, place_of, device_of};

// The structure starts with its size and a magic number, and has only ever grown at the end.
Request ask::with_config(Request request, const void* config) noexcept {
  struct Start {
    size_t size;
    uint32_t magic;
  } start{};
  constexpr uint32_t kMagic = 0xcafebeef;
  constexpr size_t kSplitShare = 40;
  constexpr size_t kName = 48;
  constexpr size_t kShrinkShare = 64;
  if (config == nullptr) return request;
  std::memcpy(&start, config, sizeof start);
  const auto field = [&]<class T>(size_t offset, T value) {
    if (start.magic == kMagic && start.size >= offset + sizeof value)
      std::memcpy(&value, static_cast<const char*>(config) + offset, sizeof value);
    return value;
  };
  request.sharing = {field(kSplitShare, 0) == 1, field(kShrinkShare, 0) == 1};
  request.name = reinterpret_cast<const char*>(field(kName, uintptr_t{0}));
  return request;
}

}  // namespace hangtrace::nccl
