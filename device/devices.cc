#include "device/devices.h"

#include <algorithm>

#include "device/cuda_gpu.h"
#include "device/plugin_gpu.h"

namespace hangtrace::device {
namespace {

// NCCL uses dependent launch only from this driver on.
constexpr int kFirstWithDependentLaunch = 12030;

bool has_communicator(const live::View& view, uint64_t ordinal) {
  const std::span records(view.tables().communicators, view.header().communicators.get());
  return std::ranges::any_of(records, [&](const live::CommunicatorRecord& record) {
    return record.device.get() == ordinal + 1 &&
           record.state.get() == static_cast<uint64_t>(MemberState::Ready);
  });
}

}  // namespace

Devices::Devices(live::View view, Options options) : view_(view), options_(std::move(options)) {
  loaded_ = options_.marks != Marks::Off;
  if (!loaded_ || options_.plugin != nullptr) return;
  const std::string lacking = driver_.load();
  loaded_ = lacking.empty();
  int version = 0;
  if (!loaded_) {
    options_.warn("cannot load " + lacking + " (CUDA 12 or later); tracing goes on with host records only");
  } else if (const CUresult result = driver_.driver_version(&version); result != CUDA_SUCCESS) {
    options_.warn("cuDriverGetVersion gave " + driver_.describe(result));
  }
  options_.dependent_launch = options_.dependent_launch && version >= kFirstWithDependentLaunch;
  view_.header().driver_version.set(static_cast<uint64_t>(version));
}

int Devices::current_ordinal() {
  if (options_.plugin != nullptr) return options_.plugin->current_device().value_or(-1);
  if (!loaded_ || retired_) return -1;
  CUdevice device = -1;
  const CUresult result = driver_.context_device(&device);
  if (result == CUDA_SUCCESS) return device;
  // NCCL may be what creates the context.
  if (result != CUDA_ERROR_NOT_INITIALIZED && result != CUDA_ERROR_INVALID_CONTEXT &&
      result != CUDA_ERROR_CONTEXT_IS_DESTROYED) {
    options_.warn("cuCtxGetDevice gave " + driver_.describe(result));
  }
  return -1;
}

Gpu* Devices::prepare(int ordinal) {
  if (!loaded_ || retired_ || ordinal < 0) return nullptr;
  if (ordinal >= static_cast<int>(live::kDevices)) {
    view_.note(Limit::Gpus);
    return nullptr;
  }
  const std::lock_guard lock(setup_mutex_);
  Gpu* gpu = by_ordinal_[ordinal];
  if (gpu == nullptr || !gpu->context_lives()) {
    if (gpu != nullptr) gpu->retire();
    view_.header().devices[ordinal].fault.set("");
    if (options_.plugin != nullptr) {
      gpus_.push_back(std::make_unique<PluginGpu>(options_, view_, ordinal));
    } else {
      gpus_.push_back(std::make_unique<CudaGpu>(driver_, options_, view_, ordinal));
    }
    gpu = gpus_.back().get();
    ++count_;
    gpu->start();
    by_ordinal_[ordinal] = gpu;
  }
  return gpu->usable() ? gpu : nullptr;
}

Lane* Devices::acquire_lane(Gpu& gpu) {
  const std::lock_guard lock(lanes_mutex_);
  // A lane keeps its events, which belong to one context.
  auto free = std::ranges::find_if(free_lanes_,
                                   [&](const Lane* lane) { return &lane->gpu() == &gpu && lane->idle(); });
  auto index = static_cast<uint16_t>(view_.header().lanes.get());
  if (free == free_lanes_.end() && index == live::kLanes) free = free_lanes_.begin();
  if (free != free_lanes_.end()) {
    Lane* lane = *free;
    free_lanes_.erase(free);
    lane->reset();
    if (&lane->gpu() == &gpu) return lane;
    index = lane->index();
  } else if (index == live::kLanes) {
    return nullptr;
  }
  by_index_[index] = &lanes_.emplace_back(gpu, view_, index);
  view_.header().lanes.raise(index + 1U);
  return &lanes_.back();
}

void Devices::release_lane(Lane& lane) {
  const std::lock_guard lock(lanes_mutex_);
  free_lanes_.push_back(&lane);
}

void Devices::query_events() noexcept {
  for (const std::atomic<Gpu*>& slot : by_ordinal_) {
    Gpu* gpu = slot;
    // A job is free to reset a device on which it has no communicator.
    if (gpu == nullptr || retired_ ||
        !has_communicator(view_, static_cast<uint64_t>(&slot - by_ordinal_.data())))
      continue;
    if (gpu->usable() && !gpu->context_lives()) gpu->retire();
    const Gpu::Relaxed relaxed(*gpu);
    const Gpu::Current current(*gpu);
    if (current) gpu->probe(current);
    for (uint64_t index = 0; index < view_.header().lanes.get(); ++index) {
      Lane* lane = by_index_[index];
      if (lane == nullptr || &lane->gpu() != gpu) continue;
      lane->query_events(current);
      // Events that nobody can query any more prove nothing by not having fired.
      const uint64_t progress = view_.progress(lane->index());
      const uint64_t blind_from = lane->record().blind_from.get();
      if ((!current || !gpu->answers_queries()) && lane->record().last_event.get() > progress &&
          (blind_from == 0 || blind_from > progress / 2 + 1)) {
        lane->record().blind_from.set(progress / 2 + 1);
      }
    }
  }
}

void Devices::retire() noexcept {
  retired_ = true;
  for (const std::atomic<Gpu*>& slot : by_ordinal_) {
    if (Gpu* gpu = slot) gpu->retire();
  }
}

}  // namespace hangtrace::device
