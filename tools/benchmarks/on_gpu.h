// What the benchmarks that use a GPU have in common.
#pragma once

#include <cuda.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>
#include <source_location>
#include <stdexcept>
#include <string>
#include <vector>

#include "device/marks.h"
#include "dump/format/names.h"

extern "C" const unsigned long long hangtrace_fatbin[];

namespace hangtrace::bench {

inline void check(int result, std::source_location call = std::source_location::current()) {
  if (result != 0)
    throw std::runtime_error(fmt::format("error {} at {}:{}", result, call.file_name(), call.line()));
}

// Makes the first GPU current, and returns a stream on it.
inline CUstream start_cuda() {
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

template <class T>
T* zeros_on_gpu(size_t count, CUstream stream) {
  CUdeviceptr memory = 0;
  check(cuMemAlloc(&memory, count * sizeof(T)));
  check(cuMemsetD8Async(memory, 0, count * sizeof(T), stream));
  return std::bit_cast<T*>(memory);
}

// The library's own kernels, launched by the benchmark.
class Kernels {
 public:
  enum class Launch : uint8_t { Plain, Dependent };

  explicit Kernels(CUstream stream) : stream_(stream) {
    CUmodule module = nullptr;
    check(cuModuleLoadData(&module, hangtrace_fatbin));
    check(cuModuleGetFunction(&mark_, module, device::kMarkKernel));
    check(cuModuleGetFunction(&count_, module, device::kCountKernel));
    check(cuFuncGetAttribute(&ptx_version_, CU_FUNC_ATTRIBUTE_PTX_VERSION, mark_));
  }

  void mark(device::Mark mark, Launch how = Launch::Dependent) const { run(mark_, 1, &mark, how); }
  // As in a graph.
  void count(device::Count count, unsigned threads) const { run(count_, threads, &count, Launch::Plain); }
  // Does nothing, and stands for one of a job's own.
  void ordinary() const { mark({}, Launch::Plain); }

 private:
  void run(CUfunction kernel, unsigned threads, void* argument, Launch how) const {
    CUlaunchAttribute early{};
    early.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    early.value.programmaticStreamSerializationAllowed = 1;
    const unsigned attributes = how == Launch::Dependent && ptx_version_ >= 90 ? 1 : 0;
    const CUlaunchConfig config{1, 1, 1, threads, 1, 1, 0, stream_, &early, attributes};
    check(cuLaunchKernelEx(&config, kernel, &argument, nullptr));
  }

  CUstream stream_;
  CUfunction mark_ = nullptr;
  CUfunction count_ = nullptr;
  int ptx_version_ = 0;
};

// A program's main function. Its arguments are numbers, named in `usage`.
template <class Run>
int run_with_numbers(int argc, char** argv, const std::vector<std::string>& usage, Run run) try {
  if (static_cast<size_t>(argc) != usage.size() + 1)
    throw std::invalid_argument(fmt::format("expected {}", fmt::join(usage, " ")));
  std::vector<double> numbers;
  for (int i = 1; i < argc; ++i) numbers.push_back(std::stod(argv[i]));
  run(numbers);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
  return 1;
}

}  // namespace hangtrace::bench
