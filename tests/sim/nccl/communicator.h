// One rank's view of a communicator.
#pragma once

#include <atomic>
#include <memory>
#include <set>
#include <vector>

#include "tests/sim/cuda/gpu.h"
#include "tests/sim/nccl/api.h"
#include "tests/sim/nccl/proxy.h"

namespace hangtrace::sim::nccl {

// Ends an NCCL call early. It never leaves the library.
struct Failure {
  ncclResult_t result;
};

inline void require(bool condition, ncclResult_t otherwise = ncclInvalidArgument) {
  if (!condition) throw Failure{otherwise};
}

ncclResult_t attempt(const std::function<void()>& body);

template <typename T>
T& output(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

// As in NCCL, one thread at a time may use a communicator, but any may abort it or ask for its state.
struct Communicator {
  int rank = 0;
  int ranks = 0;
  int device = 0;
  bool blocking = true;
  std::unique_ptr<Fabric> fabric;
  std::unique_ptr<Proxy> proxy;  // once all have joined
  cuda::Order order = std::make_shared<cuda::Point>();

  std::atomic<bool> in_progress = false;  // a non-blocking call has work left
  std::atomic<ncclResult_t> error = ncclSuccess;
  std::atomic<bool> aborted = false;  // every wait ends, on the host and on streams
  std::atomic<bool> revoked = false;
  std::atomic<bool> finalized = false;

  bool shares = false;                               // resources with its splits
  std::vector<std::weak_ptr<Communicator>> sharers;  // an Abort ends their work too

  uint64_t growths = 0;
  int reductions_created = 0;
  std::set<int> reductions;

  ncclComm_t handle() { return reinterpret_cast<ncclComm_t>(this); }

  // These block on the host, and fail if the communicator is aborted meanwhile.
  void join(uint64_t key);
  void wait_until(const std::function<bool()>& done) const;
  // Takes part in the topic's next round, whose number it returns, and waits for all ranks to do so.
  uint64_t meet(Topic topic, const void* payload = nullptr, size_t bytes = 0) const;

  // Ends the operations that are stuck or queued, and waits until their streams have passed them.
  void interrupt_and_resume();
};
using CommunicatorPtr = std::shared_ptr<Communicator>;

// Makes the handle valid, until it is retired.
ncclComm_t publish(const CommunicatorPtr& comm);
void retire(const CommunicatorPtr& comm);
CommunicatorPtr find(ncclComm_t handle);
// Also fails if a non-blocking call is in progress, or with the communicator's asynchronous error.
CommunicatorPtr find_ready(ncclComm_t handle);

}  // namespace hangtrace::sim::nccl
