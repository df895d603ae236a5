#include "tests/sim/nccl/communicator.h"

#include <algorithm>
#include <cstdio>
#include <map>
#include <mutex>
#include <system_error>

namespace hangtrace::sim::nccl {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<ncclComm_t, CommunicatorPtr> by_handle;
};

// Never destroyed, because exit handlers and background threads still make calls.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

}  // namespace

ncclResult_t attempt(const std::function<void()>& body) {
  try {
    body();
    return ncclSuccess;
  } catch (const Failure& failure) {
    return failure.result;
  } catch (const std::system_error& error) {
    static_cast<void>(std::fprintf(stderr, "simulated NCCL: %s\n", error.what()));
    return ncclSystemError;
  }
}

void Communicator::join(uint64_t key) {
  fabric = std::make_unique<Fabric>(key, ranks);
  wait_until([&] { return fabric->identity() != 0; });
  proxy = std::make_unique<Proxy>(*fabric, rank, ranks);
}

void Communicator::wait_until(const std::function<bool()>& done) const {
  fabric->wait_until([&] {
    require(!aborted, ncclInternalError);
    return done();
  });
}

uint64_t Communicator::meet(Topic topic, const void* payload, size_t bytes) const {
  Board& board = fabric->board(topic, rank);
  const uint64_t round = board.posted + 1;
  std::copy_n(static_cast<const std::byte*>(payload), bytes, board.message(round).payload.begin());
  board.posted = round;
  fabric->ring();
  wait_until([&] { return fabric->all_posted(topic, round); });
  return round;
}

void Communicator::interrupt_and_resume() {
  aborted = true;
  cuda::drain(order);
  aborted = false;
}

ncclComm_t publish(const CommunicatorPtr& comm) {
  const std::scoped_lock lock(registry().mutex);
  registry().by_handle[comm->handle()] = comm;
  return comm->handle();
}

void retire(const CommunicatorPtr& comm) {
  const std::scoped_lock lock(registry().mutex);
  registry().by_handle.erase(comm->handle());
}

CommunicatorPtr find(ncclComm_t handle) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().by_handle.find(handle);
  require(found != registry().by_handle.end());
  return found->second;
}

CommunicatorPtr find_ready(ncclComm_t handle) {
  CommunicatorPtr comm = find(handle);
  if (comm->aborted) return comm;
  ncclResult_t state = ncclSuccess;
  ncclCommGetAsyncError(handle, &state);
  require(state != ncclInProgress);
  require(state == ncclSuccess, state);
  return comm;
}

}  // namespace hangtrace::sim::nccl
