// One GPU's primary context, with the kernels loaded and the rings allocated.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "device/driver.h"
#include "device/marks.h"
#include "dump/format/snapshot.h"
#include "dump/live/layout.h"

namespace hangtrace::device {

using Stream = CUstream;

// The legacy stream has two handles.
inline Stream canonical(Stream stream) noexcept { return stream == CU_STREAM_LEGACY ? nullptr : stream; }
// This one handle means another stream on every thread.
inline bool is_per_thread(Stream stream) noexcept { return stream == CU_STREAM_PER_THREAD; }

struct Options {
  Marks marks = Marks::Auto;
  bool dependent_launch = true;
  bool few_connections = false;  // streams share hardware queues, so a plain kernel holds other streams up
  std::function<void(const std::string&)> warn;
};

// Thread-safe. After the first failure it stays unusable, and the job runs on with host records.
class Gpu {
 public:
  // Makes the context current for its lifetime. Everything below that takes one needs that.
  class Current {
   public:
    explicit Current(Gpu& gpu) noexcept;
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current();
    explicit operator bool() const noexcept { return gpu_.usable(); }

   private:
    Gpu& gpu_;
    bool pushed_ = false;
  };

  // Driver calls in this scope are legal while any thread captures a graph, and do not disturb the capture.
  class Relaxed {
   public:
    explicit Relaxed(Gpu& gpu) noexcept : gpu_(gpu), changed_(gpu.usable() && exchange()) {}
    Relaxed(const Relaxed&) = delete;
    Relaxed& operator=(const Relaxed&) = delete;
    ~Relaxed() {
      if (changed_) exchange();
    }

   private:
    bool exchange() noexcept {
      return gpu_.check(gpu_.driver_.exchange_capture_mode(&mode_), "cuThreadExchangeStreamCaptureMode");
    }

    Gpu& gpu_;
    CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
    bool changed_;
  };

  enum class Capture : uint8_t { No, Yes, Unusable };

  Gpu(const Driver& driver, const Options& options, live::View view, int ordinal)
      : driver_(driver), options_(options), view_(view), ordinal_(ordinal) {}

  // Loading a module waits for running kernels, so this belongs before the device's first operation.
  void start();
  [[nodiscard]] bool usable() const noexcept { return usable_.load(std::memory_order_acquire); }
  [[nodiscard]] int ordinal() const noexcept { return ordinal_; }
  // False once the job has reset the device, which destroys every handle here.
  bool context_lives() noexcept;
  void retire() noexcept { usable_ = false; }

  Capture capture(const Current& /*current*/, Stream stream) noexcept;
  // Whether the next launch may have kernel marks. `now` is CLOCK_MONOTONIC.
  bool afford_kernels(uint64_t now) noexcept;
  // Whether a kernel behind a collective leaves other streams running.
  [[nodiscard]] bool kernel_may_follow() const noexcept {
    return dependent_launch_ || (options_.marks == Marks::All && !options_.few_connections);
  }

  [[nodiscard]] Mark mark(uint16_t lane, uint64_t sequence, uint64_t value) const noexcept;
  bool launch(const Current& /*current*/, Stream stream, const Mark& mark) noexcept;
  // Counts `operations`, which are sorted by track, and leaves `mark` as well. In a graph its edges are
  // ordinary ones: cuGraphGetEdges fails on any other kind, and allocators call it on the job's graphs.
  bool launch(const Current& /*current*/, Stream stream, const Mark& mark,
              std::span<const Counted> operations, bool closing, bool captured = false) noexcept;

  // Null if there are too many already.
  CUevent new_event(const Current& /*current*/) noexcept;
  bool record(const Current& /*current*/, CUevent event, Stream stream) noexcept;
  bool has_fired(const Current& /*current*/, CUevent event) noexcept;
  // Notices a fault even when nothing is being launched.
  void probe(const Current& /*current*/) noexcept;

 private:
  bool check(CUresult result, const char* call) noexcept {
    return result == CUDA_SUCCESS || fail(result, call);
  }
  bool fail(CUresult result, const char* call) noexcept;
  bool identify();
  bool set_up();
  CUresult load_module();
  bool load_kernels();
  bool allocate_rings();
  bool pin();
  bool run(CUfunction kernel, unsigned threads, Stream stream, const void* argument,
           bool early_start) noexcept;

  const Driver& driver_;
  const Options& options_;
  live::View view_;
  int ordinal_;
  std::atomic<bool> usable_{true};

  CUcontext context_ = nullptr;
  std::optional<CUdevice> retained_;  // if the context would not exist otherwise
  unsigned long long context_id_ = 0;
  CUmodule module_ = nullptr;
  CUfunction mark_kernel_ = nullptr;
  CUfunction count_kernel_ = nullptr;
  bool dependent_launch_ = false;
  Stream own_stream_ = nullptr;
  CUdeviceptr memory_ = 0;  // the counters, then the ring
  CUdeviceptr pinned_ = 0;

  std::atomic<uint32_t> events_{0};
  alignas(64) std::atomic<uint64_t> budget_spent_until_{0};
};

}  // namespace hangtrace::device
