// NCCL calls that create communicators.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <mutex>
#include <string>
#include <tuple>

#include "tests/sim/environment.h"
#include "tests/sim/nccl/group.h"

namespace hangtrace::sim::nccl {
namespace {

// As NCCL does with nccl.conf, in whichever of GetUniqueId and Init comes first.
void load_configuration() {
  static std::once_flag once;
  std::call_once(once, [] {
    std::ifstream file(text_setting("NCCL_CONF_FILE"));
    for (std::string name, value; std::getline(file, name, '=') && std::getline(file, value);)
      setenv(name.c_str(), value.c_str(), 0);
  });
}

ncclUniqueId id_with(uint64_t key) {
  ncclUniqueId id{};
  std::memcpy(id.internal, &key, sizeof key);
  return id;
}

uint64_t key_in(const ncclUniqueId& id) {
  uint64_t key = 0;
  std::memcpy(&key, id.internal, sizeof key);
  return key;
}

uint64_t child_key(const Communicator& parent, const std::string& how) {
  return key_of(std::to_string(parent.fabric->identity()) + " " + how);
}

// Members that are given no id work out the one that the new ranks hold.
uint64_t next_growth_key(const Communicator& parent) {
  return child_key(parent, "grow " + std::to_string(parent.growths));
}

bool is_blocking(const ncclConfig_t* config, bool inherited) {
  if (config == nullptr) return inherited;
  const ncclConfig_t initialized = NCCL_CONFIG_INITIALIZER;
  require(config->magic == initialized.magic);
  require(config->blocking == initialized.blocking || config->blocking == 0 || config->blocking == 1);
  return config->blocking != 0;
}

struct Seat {
  int rank;
  int ranks;
};

CommunicatorPtr create(Seat seat, int device, bool blocking) {
  require(seat.rank >= 0 && seat.rank < seat.ranks);
  require(device >= 0 && device < cuda::kDevices);
  auto comm = std::make_shared<Communicator>();
  comm->rank = seat.rank;
  comm->ranks = seat.ranks;
  comm->device = device;
  comm->blocking = blocking;
  return comm;
}

// A communicator with no parent has its handle at once, so that it can be asked or aborted meanwhile.
void add_root(ncclComm_t* handle, const CommunicatorPtr& comm, uint64_t key) {
  require(handle != nullptr);
  cuda::start_device(comm->device);
  add_job(comm, [comm, key] { comm->join(key); });
  *handle = publish(comm);
}

ncclResult_t init_rank(ncclComm_t* handle, Seat seat, uint64_t key, const ncclConfig_t* config) {
  load_configuration();
  ncclResult_t result = grouped([&] {
    const CommunicatorPtr comm = create(seat, cuda::current_device(), is_blocking(config, true));
    comm->shares = number_setting("NCCL_COMM_SPLIT_SHARE_RESOURCES",
                                  config != nullptr && config->splitShare == 1 ? 1 : 0) != 0;
    add_root(handle, comm, key);
  });
  if (result == ncclInProgress) ncclCommGetAsyncError(*handle, &result);
  return result;
}

// Blocks until all members have come. It waits as the parent, whose Abort ends the wait.
ncclComm_t join_child(const Communicator& parent, Seat seat, bool blocking, uint64_t key) {
  const CommunicatorPtr child = create(seat, parent.device, blocking);
  child->fabric = std::make_unique<Fabric>(key, seat.ranks);
  child->fabric->wait_until([&] {
    require(!parent.aborted, ncclInternalError);
    return child->fabric->identity() != 0;
  });
  child->proxy = std::make_unique<Proxy>(*child->fabric, seat.rank, seat.ranks);
  return publish(child);
}

struct Choice {
  int color;
  int key;
};

ncclComm_t split(const Communicator& parent, Choice own, bool blocking) {
  const uint64_t round = parent.meet(Topic::kSplit, &own, sizeof own);
  if (own.color == NCCL_SPLIT_NOCOLOR) return nullptr;
  Seat seat{};
  for (int rank = 0; rank < parent.ranks; ++rank) {
    Choice other{};
    std::memcpy(&other, parent.fabric->board(Topic::kSplit, rank).message(round).payload.data(),
                sizeof other);
    if (other.color != own.color) continue;
    ++seat.ranks;
    if (std::tie(other.key, rank) < std::tie(own.key, parent.rank)) ++seat.rank;
  }
  const std::string how = "split " + std::to_string(round) + " " + std::to_string(own.color);
  return join_child(parent, seat, blocking, child_key(parent, how));
}

ncclComm_t shrink(const Communicator& parent, const std::set<int>& excluded, bool blocking) {
  Seat seat{parent.rank, parent.ranks};
  std::string how = "shrink";
  for (const int rank : excluded) {
    how += " " + std::to_string(rank);
    --seat.ranks;
    if (rank < parent.rank) --seat.rank;
  }
  return join_child(parent, seat, blocking, child_key(parent, how));
}

}  // namespace

extern "C" {

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  load_configuration();
  const std::string fixed = text_setting("NCCL_COMM_ID");
  return attempt([&] {
    output(id) = id_with(fixed.empty() ? random_key() : key_of(fixed));
    // NCCL 2.22 leaves all but the bootstrap's handle uninitialised.
    const uint64_t litter = random_key();
    std::memcpy(std::end(id->internal) - sizeof litter, &litter, sizeof litter);
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank) {
  return init_rank(comm, {rank, ranks}, key_in(id), nullptr);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  return init_rank(comm, {rank, ranks}, key_in(id), config);
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t* comm, int ranks, int rank, int id_count, ncclUniqueId* ids,
                                      ncclConfig_t* config) {
  if (ids == nullptr || id_count < 1 || id_count > ranks) return grouped([] { require(false); });
  return init_rank(comm, {rank, ranks}, key_in(*ids), config);
}

ncclResult_t ncclCommInitAll(ncclComm_t* comms, int ranks, const int* devices) {
  load_configuration();
  return grouped([&] {
    require(comms != nullptr && ranks >= 0);
    if (devices != nullptr)
      require(std::ssize(std::set(devices, devices + ranks)) == ranks, ncclInvalidUsage);
    const uint64_t key = random_key();
    for (int rank = 0; rank < ranks; ++rank) {
      add_root(&comms[rank], create({rank, ranks}, devices != nullptr ? devices[rank] : rank, true), key);
    }
  });
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* child, ncclConfig_t* config) {
  return grouped([&] {
    const CommunicatorPtr parent = find_ready(comm);
    const bool blocking = is_blocking(config, parent->blocking);
    output(child) = nullptr;
    add_job(parent, [=] {
      *child = split(*parent, {color, key}, blocking);
      if (*child == nullptr || !parent->shares) return;
      parent->sharers.push_back(find(*child));
      find(*child)->sharers.push_back(parent);
    });
  });
}

ncclResult_t ncclCommShrink(ncclComm_t comm, int* excluded_ranks, int excluded_count, ncclComm_t* child,
                            ncclConfig_t* config, int flags) {
  return grouped([&] {
    const CommunicatorPtr parent = find_ready(comm);
    const bool blocking = is_blocking(config, parent->blocking);
    require(excluded_ranks != nullptr && excluded_count > 0);
    const std::set excluded(excluded_ranks, excluded_ranks + excluded_count);
    require(!excluded.contains(parent->rank) && *excluded.begin() >= 0 && *excluded.rbegin() < parent->ranks);
    output(child) = nullptr;
    add_job(parent, [=] {
      if ((flags & NCCL_SHRINK_ABORT) != 0) parent->interrupt_and_resume();
      *child = shrink(*parent, excluded, blocking);
    });
  });
}

ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId* id) {
  return attempt([&] { output(id) = id_with(next_growth_key(*find_ready(comm))); });
}

ncclResult_t ncclCommGrow(ncclComm_t comm, int ranks, const ncclUniqueId* id, int rank, ncclComm_t* grown,
                          ncclConfig_t* config) {
  if (comm == nullptr && id != nullptr) return init_rank(grown, {rank, ranks}, key_in(*id), config);
  return grouped([&] {
    const CommunicatorPtr parent = find_ready(comm);
    require(rank == -1 && ranks > parent->ranks);
    const bool blocking = is_blocking(config, parent->blocking);
    add_root(grown, create({parent->rank, ranks}, parent->device, blocking), next_growth_key(*parent));
    ++parent->growths;
  });
}

SIM_PROFILING_ALIAS(ncclGetUniqueId);
SIM_PROFILING_ALIAS(ncclCommInitRank);
SIM_PROFILING_ALIAS(ncclCommInitRankConfig);
SIM_PROFILING_ALIAS(ncclCommInitRankScalable);
SIM_PROFILING_ALIAS(ncclCommInitAll);
SIM_PROFILING_ALIAS(ncclCommSplit);
SIM_PROFILING_ALIAS(ncclCommShrink);
SIM_PROFILING_ALIAS(ncclCommGetUniqueId);
SIM_PROFILING_ALIAS(ncclCommGrow);

}  // extern "C"

}  // namespace hangtrace::sim::nccl
