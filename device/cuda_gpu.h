// One GPU's primary context, with the kernels loaded and the rings allocated.
#pragma once

#include "device/captures.h"
#include "device/gpu.h"

namespace hangtrace::device {

class CudaGpu final : public Gpu {
 public:
  CudaGpu(const Driver& driver, const Options& options, live::View view, int ordinal)
      : Gpu(options, view, ordinal), driver_(driver) {}

  void start() override;
  bool context_lives() noexcept override;
  Capture capture(const Current& current, Stream stream) noexcept override;
  bool afford_kernels(uint64_t now) noexcept override;
  [[nodiscard]] bool kernel_may_follow() const noexcept override {
    return kernels_.start_early() || (options_.marks == Marks::All && !options_.few_connections);
  }
  [[nodiscard]] Mark mark(uint16_t lane, uint64_t sequence, uint64_t value) const noexcept override;
  bool launch(const Current& current, Stream stream, const Mark& mark) noexcept override;
  bool count(const Current& current, Stream stream, const Mark& mark, std::span<const Counted> operations,
             bool closing) noexcept override;
  bool count_in_graph(const Current& current, Stream stream, std::span<const Counted> operations,
                      bool closing, bool is_small) noexcept override;
  Event new_event(const Current& current) noexcept override;
  bool record(const Current& current, Event event, Stream stream) noexcept override;
  bool has_fired(const Current& current, Event event) noexcept override;
  void probe(const Current& current) noexcept override;

 private:
  bool push_context() noexcept override;
  void pop_context() noexcept override;
  bool exchange(CUstreamCaptureMode& mode) noexcept override {
    return check(driver_.exchange_capture_mode(&mode), "cuThreadExchangeStreamCaptureMode");
  }

  bool check(CUresult result, const char* call) noexcept {
    return result == CUDA_SUCCESS || fail(result, call);
  }
  bool fail(CUresult result, const char* call) noexcept;
  bool attempt(const auto& work) noexcept;
  bool identify();
  bool set_up();
  CUresult load_module();
  bool load_kernels();
  bool allocate_rings();
  bool pin();

  const Driver& driver_;
  CUcontext context_ = nullptr;
  std::optional<CUdevice> retained_;  // if the context would not exist otherwise
  unsigned long long context_id_ = 0;
  CUmodule module_ = nullptr;
  Kernels kernels_{driver_};
  Captures captures_{driver_, kernels_};
  Stream own_stream_ = nullptr;
  CUdeviceptr memory_ = 0;  // the counters, then the ring
  CUdeviceptr pinned_ = 0;

  alignas(64) std::atomic<uint64_t> budget_spent_until_{0};
};

}  // namespace hangtrace::device
