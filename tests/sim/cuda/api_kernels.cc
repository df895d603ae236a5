// Driver calls about modules and launches. Every module holds the mark kernels, whatever its image.
#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <span>
#include <string>

#include "device/marks.h"
#include "tests/sim/cuda/entry.h"
#include "tests/sim/cuda/kernels.h"
#include "tests/sim/environment.h"

namespace hangtrace::sim::cuda {
namespace {

struct Function {
  ContextPtr context;
  std::string name;
};

struct Module {
  ContextPtr context;
  std::map<std::string, CUfunction> functions;
};

Handles<CUmodule, Module>& modules() { return immortal<Handles<CUmodule, Module>>(); }
Handles<CUfunction, Function>& functions() { return immortal<Handles<CUfunction, Function>>(); }

uint64_t global_timer() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

// A simulated kernel starts only when the work before it has finished.
struct Turn {
  unsigned threads;

  void each(const auto& step) const {
    for (unsigned thread = 0; thread < threads; ++thread) step(thread);
  }
  static void admit_next() {}
  static void wait() {}
  static uint64_t time() { return global_timer(); }
};

template <typename T>
bool mapped(const Context& context, const T* object) {
  return context.maps(std::bit_cast<CUdeviceptr>(object), sizeof(T));
}

bool addresses_valid(const Context& context, const device::Count& launch, unsigned threads) {
  for (unsigned thread = 0; thread < threads; ++thread) {
    const device::Counted& operation = launch.operations[thread];
    if (!mapped(context, launch.counters + operation.counter)) return false;
    if (!mapped(context, launch.tracks + operation.track)) return false;
  }
  const device::Mark& mark = launch.mark;
  return mark.progress == nullptr ||
         (mapped(context, mark.ring) && mapped(context, mark.copy) && mapped(context, mark.progress));
}

// A kernel that would touch memory which is neither allocated nor pinned faults its device instead.
bool may_run(Context& context, const device::Count& launch, unsigned threads) {
  const Lock lock(machine().mutex);
  if (!addresses_valid(context, launch, threads)) context.stop(CUDA_ERROR_ILLEGAL_ADDRESS);
  return context.error == CUDA_SUCCESS;
}

std::function<void()> bind_kernel(const Function& function, const void* argument, unsigned threads) {
  if (function.name == device::kMarkKernel) {
    return [context = function.context, mark = *static_cast<const device::Mark*>(argument)] {
      if (may_run(*context, {.mark = mark}, 0)) device::leave(mark, global_timer());
    };
  }
  const bool few = function.name == device::kCountKernel;
  require(threads <= (few ? device::kCountedFew : device::kCountedPerKernel));
  device::Count launch{};
  std::memcpy(&launch, argument, few ? sizeof(device::CountOf<device::kCountedFew>) : sizeof launch);
  return [context = function.context, launch, threads] {
    device::Scratch<device::kCountedPerKernel> scratch;
    if (may_run(*context, launch, threads)) device::count(launch, scratch, Turn{threads});
  };
}

// A fatbin has a zero among its first bytes, and so reads as a short string.
void require_old_ptx(std::string_view image) {
  const auto has = [&](const std::string& text) { return image.find(text) != std::string_view::npos; };
  require(has("\n.version 8.0\n"), CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  require(has("\n.target sm_75\n") || number_setting("SIM_PTX_VERSION", 90) >= 90, CUDA_ERROR_INVALID_PTX);
  require(has(device::kMarkKernel) && has(device::kCountKernel), CUDA_ERROR_INVALID_PTX);
}

}  // namespace

Work kernel_work(CUfunction handle, const void* argument, unsigned threads) {
  return {bind_kernel(*functions().find(handle), argument, threads)};
}

extern "C" {

CUresult cuModuleLoadData(CUmodule* handle, const void* image) {
  return enter(__func__, [&](Lock& lock) {
    const ContextPtr context = current_context();
    require(image != nullptr);
    if (number_setting("SIM_OLD_DRIVER") != 0) require_old_ptx(static_cast<const char*>(image));
    wait_until_idle(lock, *context);
    context->require_usable();
    const auto loaded = std::make_shared<Module>(Module{.context = context});
    for (const char* name : {device::kMarkKernel, device::kCountKernel, device::kCountManyKernel}) {
      loaded->functions[name] = functions().add(std::make_shared<Function>(Function{context, name}));
    }
    output(handle) = modules().add(loaded);
  });
}

CUresult cuModuleUnload(CUmodule handle) {
  return enter(__func__, [&](Lock& lock) {
    const auto loaded = modules().take(handle);
    for (const auto& [name, function] : loaded->functions) functions().take(function);
    wait_until_idle(lock, *loaded->context);
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  return enter(__func__, [&] {
    const auto loaded = modules().find(handle);
    loaded->context->require_usable();
    require(name != nullptr && loaded->functions.contains(name), CUDA_ERROR_NOT_FOUND);
    output(function) = loaded->functions.at(name);
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return enter(__func__, [&] {
    functions().find(function)->context->require_usable();
    require(attribute == CU_FUNC_ATTRIBUTE_PTX_VERSION || attribute == CU_FUNC_ATTRIBUTE_BINARY_VERSION);
    output(value) = number_setting("SIM_PTX_VERSION", 90);
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction handle, void** arguments,
                          void** /*extra*/) {
  return enter(__func__, [&](Lock& lock) {
    require(config != nullptr && arguments != nullptr);
    require(config->gridDimX * config->gridDimY * config->gridDimZ == 1);
    require(config->blockDimX > 0 && config->blockDimY * config->blockDimZ == 1);
    const StreamPtr stream = resolve_in_current_context(config->hStream);
    const auto function = functions().find(handle);
    require(function->context == stream->context, CUDA_ERROR_INVALID_HANDLE);
    submit(lock, stream, kernel_work(handle, arguments[0], config->blockDimX));
    count_kernel(function->name);
    if (std::ranges::count(std::span(config->attrs, config->numAttrs),
                           CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                           &CUlaunchAttribute::id) != 0)
      count_kernel(stream->capture ? "dependent_edge" : "dependent_launch");
  });
}

}  // extern "C"

}  // namespace hangtrace::sim::cuda
