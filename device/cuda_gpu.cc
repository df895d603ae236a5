#include "device/cuda_gpu.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <thread>

#include "dump/base/files.h"

extern "C" const unsigned long long hangtrace_fatbin[];
extern "C" const unsigned long long hangtrace_ptx_90[];
extern "C" const unsigned long long hangtrace_ptx_75[];

namespace hangtrace::device {
namespace {

constexpr size_t kCounterBytes = sizeof(Counter) * kCounters;
constexpr uint32_t kMaxEvents = 4096;

// A pair of kernels costs a blocking operation 4 to 14 us. One pair in this many nanoseconds, with a few in
// hand for a job that works in bursts, stays within 0.25% of wall time.
constexpr uint64_t kKernelInterval = 6'000'000;
constexpr uint64_t kKernelsInHand = 4;

// The errors that kill a context for good. CUDA 12.0's header has no names for the newest.
bool is_fault(CUresult result) {
  constexpr int kContained = 226;
  constexpr int kTensorMemoryLeak = 721;
  constexpr int kMpsClientTerminated = 810;
  constexpr int kExternalDevice = 911;
  constexpr int kFaults[] = {CUDA_ERROR_ECC_UNCORRECTABLE,
                             CUDA_ERROR_NVLINK_UNCORRECTABLE,
                             CUDA_ERROR_ILLEGAL_ADDRESS,
                             CUDA_ERROR_LAUNCH_TIMEOUT,
                             CUDA_ERROR_ASSERT,
                             CUDA_ERROR_HARDWARE_STACK_ERROR,
                             CUDA_ERROR_ILLEGAL_INSTRUCTION,
                             CUDA_ERROR_MISALIGNED_ADDRESS,
                             CUDA_ERROR_INVALID_ADDRESS_SPACE,
                             CUDA_ERROR_INVALID_PC,
                             CUDA_ERROR_LAUNCH_FAILED,
                             kContained,
                             kTensorMemoryLeak,
                             kMpsClientTerminated,
                             kExternalDevice};
  return std::ranges::count(kFaults, static_cast<int>(result)) != 0;
}

template <class T>
T* device_pointer(CUdeviceptr address) {
  return reinterpret_cast<T*>(address);
}

}  // namespace

bool CudaGpu::push_context() noexcept {
  CUcontext current = nullptr;
  return check(driver_.context_current(&current), "cuCtxGetCurrent") && current != context_ &&
         check(driver_.context_push(context_), "cuCtxPushCurrent");
}

void CudaGpu::pop_context() noexcept {
  CUcontext popped = nullptr;
  check(driver_.context_pop(&popped), "cuCtxPopCurrent");
}

bool CudaGpu::fail(CUresult result, const char* call) noexcept {
  try {
    if (is_fault(result)) view_.header().devices[ordinal_].fault.set(driver_.describe(result));
    if (usable_.exchange(false) && result != CUDA_ERROR_DEINITIALIZED) {
      options_.warn(fmt::format("{} gave {} on GPU {}; tracing goes on with host records only", call,
                                driver_.describe(result), ordinal_));
    }
  } catch (...) {
    usable_ = false;
  }
  return false;
}

bool CudaGpu::attempt(const auto& work) noexcept try {
  work();
  return true;
} catch (const DriverFailure& failure) {
  // That one is the job's own fault.
  return failure.result != CUDA_ERROR_STREAM_CAPTURE_INVALIDATED && fail(failure.result, failure.call);
} catch (...) {
  return false;
}

void CudaGpu::start() {
  const Relaxed relaxed(*this);
  if (usable() && identify() && set_up()) return;
  if (retained_) driver_.primary_release(*retained_);
}

// Once it has succeeded nothing is given back, since queued marks and the job's graphs refer to all of it.
bool CudaGpu::set_up() {
  const Current current(*this);
  if (current && load_kernels() && allocate_rings() && pin()) {
    kernels_.count_in(device_pointer<Counter>(memory_),
                      device_pointer<live::Track>(pinned_ + offsetof(live::Pinned, tracks)));
    view_.header().devices[ordinal_].ring.set(memory_ + kCounterBytes);
    return true;
  }
  if (memory_ != 0) driver_.free(memory_);
  if (own_stream_ != nullptr) driver_.stream_destroy(own_stream_);
  if (module_ != nullptr) driver_.module_unload(module_);
  return false;
}

// NCCL works in the primary context, and holds it for as long as it has a communicator.
bool CudaGpu::identify() {
  CUdevice device = 0;
  CUuuid uuid{};
  if (!check(driver_.device_get(&device, ordinal_), "cuDeviceGet") ||
      !check(driver_.device_uuid(&uuid, device), "cuDeviceGetUuid")) {
    return false;
  }
  std::string text = "GPU";
  for (size_t i = 0; i < sizeof uuid.bytes; ++i) {
    const bool dash = i == 0 || (i >= 4 && i <= 10 && i % 2 == 0);
    text += fmt::format("{}{:02x}", dash ? "-" : "", static_cast<unsigned char>(uuid.bytes[i]));
  }
  view_.header().devices[ordinal_].uuid.set(text);
  unsigned flags = 0;
  int active = 0;
  if (!check(driver_.primary_state(device, &flags, &active), "cuDevicePrimaryCtxGetState") ||
      !check(driver_.primary_retain(&context_, device), "cuDevicePrimaryCtxRetain")) {
    return false;
  }
  if (active == 0) retained_ = device;
  return (active == 0 || check(driver_.primary_release(device), "cuDevicePrimaryCtxRelease")) &&
         check(driver_.context_id(context_, &context_id_), "cuCtxGetId");
}

// A driver that is older than the toolkit may refuse all that is in the fatbin. It then compiles plain PTX,
// that for sm_90 if the GPU can run it.
CUresult CudaGpu::load_module() {
  const CUresult refusal = driver_.module_load(&module_, hangtrace_fatbin);
  for (const unsigned long long* ptx : {hangtrace_ptx_90, hangtrace_ptx_75}) {
    if (refusal == CUDA_SUCCESS || driver_.module_load(&module_, ptx) == CUDA_SUCCESS) return CUDA_SUCCESS;
  }
  return refusal;
}

bool CudaGpu::load_kernels() {
  return check(load_module(), "cuModuleLoadData") &&
         attempt([&] { kernels_.load(module_, options_.dependent_launch); });
}

bool CudaGpu::allocate_rings() {
  const size_t size = kCounterBytes + view_.ring_size();
  if (!check(driver_.allocate(&memory_, size), "cuMemAlloc") ||
      !check(driver_.stream_create(&own_stream_, CU_STREAM_NON_BLOCKING), "cuStreamCreate") ||
      !check(driver_.clear(memory_, 0, size, own_stream_), "cuMemsetD8Async")) {
    return false;
  }
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  CUresult result = CUDA_SUCCESS;
  while ((result = driver_.stream_query(own_stream_)) == CUDA_ERROR_NOT_READY) {
    if (std::chrono::steady_clock::now() > deadline) {
      memory_ = 0;  // freeing it would wait without a bound
      break;
    }
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  return check(result, "cuStreamQuery");
}

// All GPUs write one pinned region. A reset undoes a context's pinning, so each pins a mapping of its own.
// Where the driver will not pin a file, the region becomes private memory.
bool CudaGpu::pin() {
  constexpr unsigned kFlags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
  void* region = &view_.pinned();
  const auto unused = [&] {
    return std::ranges::all_of(view_.header().devices,
                               [](const live::DeviceRecord& device) { return device.ring.get() == 0; });
  };
  Mapping alias(unused() ? MAP_FAILED : mremap(region, 0, view_.pinned_size(), MREMAP_MAYMOVE),
                view_.pinned_size());
  if (alias) region = alias.get();
  CUresult result = driver_.pin(region, view_.pinned_size(), kFlags);
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED && unused() &&
      mmap(region, view_.pinned_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
           0) == region) {
    madvise(region, view_.pinned_size(), MADV_DONTFORK);
    view_.header().pinned_elsewhere.set(1);
    result = driver_.pin(region, view_.pinned_size(), kFlags);
  }
  if (result != CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED && !check(result, "cuMemHostRegister"))
    return false;
  const bool mapped = check(driver_.pinned_address(&pinned_, region, 0), "cuMemHostGetDevicePointer");
  // What the driver still holds must stay mapped.
  if (mapped || (result == CUDA_SUCCESS && driver_.unpin(region) != CUDA_SUCCESS)) alias.release();
  return mapped;
}

bool CudaGpu::context_lives() noexcept {
  if (context_id_ == 0) return true;
  unsigned long long id = 0;
  const CUresult result = driver_.context_id(context_, &id);
  if (result == CUDA_ERROR_CONTEXT_IS_DESTROYED || result == CUDA_ERROR_INVALID_CONTEXT) return false;
  return !check(result, "cuCtxGetId") || id == context_id_;
}

Gpu::Capture CudaGpu::capture(const Current& /*current*/, Stream stream) noexcept {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = driver_.is_capturing(stream, &status);
  // These two are faults of the job's call, which NCCL is about to reject.
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || status == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
    return Capture::Unusable;
  if (!check(result, "cuStreamIsCapturing")) return Capture::Unusable;
  return status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? Capture::Yes : Capture::No;
}

bool CudaGpu::afford_kernels(uint64_t now) noexcept {
  if (options_.marks == Marks::All) return true;
  const uint64_t interval = is_light() ? kLaunchesInAStretch * kKernelInterval : kKernelInterval;
  const uint64_t until = budget_spent_until_.load(std::memory_order_relaxed);
  if (until >= now + kKernelsInHand * interval) return false;
  budget_spent_until_.store(std::max(until, now) + interval, std::memory_order_relaxed);
  return true;
}

Mark CudaGpu::mark(uint16_t lane, uint64_t sequence, uint64_t value) const noexcept {
  const size_t entry = 2 * (sequence % view_.slots()) + (value % 2 == 0 ? 1 : 0);
  return {device_pointer<live::RingEntry>(memory_ + kCounterBytes) + entry,
          device_pointer<live::RingEntry>(pinned_ + sizeof(live::Pinned)) + entry,
          device_pointer<uint64_t>(pinned_ + offsetof(live::Pinned, progress)) + lane, sequence, value};
}

bool CudaGpu::launch(const Current& /*current*/, Stream stream, const Mark& mark) noexcept {
  return attempt([&] { kernels_.launch(stream, mark); });
}

bool CudaGpu::count(const Current& /*current*/, Stream stream, const Mark& mark,
                    std::span<const Counted> operations, bool closing) noexcept {
  return attempt([&] { kernels_.launch(stream, {operations, closing}, mark, false); });
}

bool CudaGpu::count_in_graph(const Current& /*current*/, Stream stream, std::span<const Counted> operations,
                             bool closing, bool is_small) noexcept {
  has_captured_ = true;
  return operations.empty() || attempt([&] {
           if (closing) {
             captures_.close(stream, operations);
           } else {
             captures_.open(stream, operations, is_small && !is_per_thread(stream));
           }
         });
}

Event CudaGpu::new_event(const Current& /*current*/) noexcept {
  Event event = nullptr;
  if (events_.load(std::memory_order_relaxed) >= kMaxEvents) return nullptr;
  ++events_;
  const Relaxed relaxed(*this);
  return usable() && check(driver_.event_create(&event, CU_EVENT_DISABLE_TIMING), "cuEventCreate") ? event
                                                                                                   : nullptr;
}

bool CudaGpu::record(const Current& /*current*/, Event event, Stream stream) noexcept {
  return check(driver_.event_record(event, stream), "cuEventRecord");
}

bool CudaGpu::has_fired(const Current& /*current*/, Event event) noexcept {
  const CUresult result = driver_.event_query(event);
  return result != CUDA_ERROR_NOT_READY && check(result, "cuEventQuery");
}

void CudaGpu::probe(const Current& /*current*/) noexcept try {
  const CUresult result = driver_.stream_query(own_stream_);
  if (is_fault(result)) fail(result, "cuStreamQuery");
  // The marks do not depend on this call, so they stay on.
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY && result != CUDA_ERROR_DEINITIALIZED &&
      usable()) {
    options_.warn("cuStreamQuery gave " + driver_.describe(result) + "; a GPU fault may go unnoticed");
  }
} catch (...) {
  usable_ = false;
}

}  // namespace hangtrace::device
