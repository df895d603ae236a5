// The state of the simulated driver. One mutex guards all of it; a function that takes a Lock may wait,
// and releases the mutex meanwhile.
#pragma once

#include <cuda.h>

#include <array>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "tests/sim/cuda/gpu.h"

namespace hangtrace::sim::cuda {

using Lock = std::unique_lock<std::mutex>;

// Ends a driver call early. It never leaves the library.
struct Failure {
  CUresult result;
};

inline void require(bool condition, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) throw Failure{otherwise};
}

// One life of a primary context, from its creation to a reset or its last release.
struct Context {
  int device = 0;
  unsigned long long id = 0;
  CUresult error = CUDA_SUCCESS;  // sticky: a fault, or the end of this life
  StreamPtr legacy;
  std::vector<StreamPtr> streams;
  std::map<CUdeviceptr, std::vector<std::byte>> allocations;  // the key is an aligned address in the value
  std::map<CUdeviceptr, size_t> mapped;                       // all that a kernel may touch

  void require_usable() const { require(error == CUDA_SUCCESS, error); }
  [[nodiscard]] bool maps(CUdeviceptr address, size_t bytes) const;
  // Sets the sticky error, stops the streams and wakes whoever waits for them.
  void stop(CUresult cause);
};
using ContextPtr = std::shared_ptr<Context>;

// A CUcontext is the address of one of these, so it stays the same across a reset.
struct Device {
  ContextPtr context;
  int references = 0;
  bool held_by_nccl = false;
};

struct Machine {
  std::mutex mutex;
  bool initialized = false;
  unsigned long long contexts_created = 0;
  std::array<Device, kDevices> devices;
};

// Never destroyed, because streams keep running while the process exits.
template <typename T>
T& immortal() {
  static T* const instance = new T;
  return *instance;
}

inline Machine& machine() { return immortal<Machine>(); }

Device& device_at(int ordinal);
const ContextPtr& ensure_context(int ordinal);
std::vector<Device*>& context_stack();
// Fails unless the calling thread has a usable context.
ContextPtr current_context();

// The objects behind one kind of handle, so that a stale handle is an error and not a crash.
template <typename Handle, typename Object>
class Handles {
 public:
  Handle add(std::shared_ptr<Object> object) {
    auto* handle = reinterpret_cast<Handle>(object.get());
    objects_[handle] = std::move(object);
    return handle;
  }

  std::shared_ptr<Object> find(Handle handle) const {
    const auto found = objects_.find(handle);
    require(found != objects_.end(), CUDA_ERROR_INVALID_HANDLE);
    return found->second;
  }

  std::shared_ptr<Object> take(Handle handle) {
    auto object = find(handle);
    objects_.erase(handle);
    return object;
  }

 private:
  std::map<Handle, std::shared_ptr<Object>> objects_;
};

}  // namespace hangtrace::sim::cuda
