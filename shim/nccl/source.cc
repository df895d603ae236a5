#include "shim/nccl/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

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
  return CallSource::Description{version, flavour.uses_cuda, "NCCL_"};
}

bool reuses_ids() {
  const char* value = std::getenv("NCCL_COMM_ID");
  return value != nullptr && *value != 0;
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

constexpr CallSource kSource{describe, reuses_ids, place_of, device_of};

}  // namespace hangtrace::nccl
