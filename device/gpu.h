// One GPU, or a device that stands in its place, as marks need it.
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

// Of CUDA, or of a plugin: to all but the device they are only handles.
using Stream = CUstream;
using Event = CUevent;

// This one handle means another stream on every thread.
inline bool is_per_thread(Stream stream) noexcept { return stream == CU_STREAM_PER_THREAD; }

// The events of a device that is not CUDA's. Each function says whether it succeeded.
struct Plugin {
  std::optional<int> (*current_device)();
  bool (*use_device)(int ordinal);  // on the calling thread
  bool (*create_event)(int ordinal, void** event);
  bool (*record_event)(int ordinal, void* stream, void* event);
  bool (*has_fired)(int ordinal, void* event);
  bool (*is_open)();  // once it is not, the others fail
};

struct Options {
  Marks marks = Marks::Auto;
  bool dependent_launch = true;
  bool few_connections = false;  // streams share hardware queues, so a plain kernel holds other streams up
  std::function<void(const std::string&)> warn;
  const Plugin* plugin = nullptr;  // in place of CUDA
};

// Thread-safe. After the first failure it stays unusable, and the job runs on with host records. What is not
// overridden is for a device with no contexts, captures or kernels.
class Gpu {
 public:
  // Makes the context current for its lifetime. Everything below that takes one needs that.
  class Current {
   public:
    explicit Current(Gpu& gpu) noexcept : gpu_(gpu), pushed_(gpu.usable() && gpu.push_context()) {}
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current() {
      if (pushed_) gpu_.pop_context();
    }
    explicit operator bool() const noexcept { return gpu_.usable(); }

   private:
    Gpu& gpu_;
    bool pushed_;
  };

  // Driver calls in this scope are legal while any thread captures a graph, and do not disturb the capture.
  class Relaxed {
   public:
    explicit Relaxed(Gpu& gpu) noexcept : gpu_(gpu), changed_(gpu.usable() && gpu.exchange(mode_)) {}
    Relaxed(const Relaxed&) = delete;
    Relaxed& operator=(const Relaxed&) = delete;
    ~Relaxed() {
      if (changed_) gpu_.exchange(mode_);
    }

   private:
    Gpu& gpu_;
    CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
    bool changed_;
  };

  enum class Capture : uint8_t { No, Yes, Unusable };

  Gpu(const Options& options, live::View view, int ordinal)
      : options_(options), view_(view), ordinal_(ordinal) {}
  virtual ~Gpu() = default;

  // It may wait for running kernels, so it belongs before the device's first operation.
  virtual void start() {}
  [[nodiscard]] bool usable() const noexcept { return usable_.load(std::memory_order_acquire); }
  [[nodiscard]] int ordinal() const noexcept { return ordinal_; }
  // False once the job has reset or closed the device, which destroys every handle here.
  virtual bool context_lives() noexcept = 0;
  void retire() noexcept { usable_ = false; }

  virtual Capture capture(const Current& /*current*/, Stream /*stream*/) noexcept { return Capture::No; }
  [[nodiscard]] bool has_kernels() const noexcept { return options_.plugin == nullptr; }
  // Whether the next launch may have kernel marks. `now` is CLOCK_MONOTONIC.
  virtual bool afford_kernels(uint64_t /*now*/) noexcept { return false; }
  // Whether a kernel behind a collective leaves other streams running.
  [[nodiscard]] virtual bool kernel_may_follow() const noexcept { return false; }

  [[nodiscard]] virtual Mark mark(uint16_t /*lane*/, uint64_t /*sequence*/,
                                  uint64_t /*value*/) const noexcept {
    return {};
  }
  virtual bool launch(const Current& /*current*/, Stream /*stream*/, const Mark& /*mark*/) noexcept {
    return false;
  }
  // Counts `operations`, which are sorted by track, and leaves `mark` as well.
  virtual bool count(const Current& /*current*/, Stream /*stream*/, const Mark& /*mark*/,
                     std::span<const Counted> /*operations*/, bool /*closing*/) noexcept {
    return false;
  }
  // A small launch may share its marks with others.
  virtual bool count_in_graph(const Current& /*current*/, Stream /*stream*/,
                              std::span<const Counted> /*operations*/, bool /*closing*/,
                              bool /*is_small*/) noexcept {
    return false;
  }
  [[nodiscard]] bool has_captured() const noexcept { return has_captured_.load(std::memory_order_relaxed); }
  [[nodiscard]] bool is_light() const noexcept { return options_.marks == Marks::Light; }

  // Null if there are too many already.
  virtual Event new_event(const Current& current) noexcept = 0;
  virtual bool record(const Current& current, Event event, Stream stream) noexcept = 0;
  virtual bool has_fired(const Current& current, Event event) noexcept = 0;
  // For the thread that queries events, before it does. Notices a fault even when nothing is being launched.
  virtual void probe(const Current& current) noexcept = 0;
  // Whether an event that this thread does not see to have fired has really not.
  [[nodiscard]] virtual bool answers_queries() const noexcept { return true; }

 protected:
  const Options& options_;
  live::View view_;
  int ordinal_;
  std::atomic<bool> usable_{true};
  std::atomic<uint32_t> events_{0};
  std::atomic<bool> has_captured_{false};

 private:
  virtual bool push_context() noexcept { return false; }
  virtual void pop_context() noexcept {}
  virtual bool exchange(CUstreamCaptureMode& /*mode*/) noexcept { return false; }
};

}  // namespace hangtrace::device
