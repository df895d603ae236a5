#include "device/kernels.h"

#include <algorithm>

namespace hangtrace::device {

// One kernel of a Counting, from the operation at `begin`.
class Kernels::Launch {
 public:
  Launch(const Kernels& kernels, const Counting& counting, size_t begin)
      : threads(
            static_cast<unsigned>(std::min<size_t>(kCountedPerKernel, counting.operations.size() - begin))),
        function(threads <= kCountedFew ? kernels.count_few_ : kernels.count_many_),
        argument{.counters = kernels.counters_,
                 .tracks = kernels.tracks_,
                 .closing = counting.closing,
                 .last = begin + threads == counting.operations.size(),
                 .follows = !counting.closes.empty()} {
    fill(argument, &counting.operations[begin], threads);
    const std::span open = argument.follows ? counting.closes : counting.operations.first(begin);
    for (Counted& operation : std::span(argument.operations, threads))
      operation.earlier = std::ranges::equal_range(open, operation.track, {}, &Counted::track).size();
  }

  // Valid while this is.
  [[nodiscard]] CUDA_KERNEL_NODE_PARAMS node() {
    address_ = &argument;
    return {function, 1, 1, 1, threads, 1, 1, 0, &address_};
  }

  unsigned threads;
  CUfunction function;
  Count argument;

 private:
  void* address_ = nullptr;
};

void Kernels::load(CUmodule module, bool may_start_early) {
  for (const auto& [function, name] :
       {std::pair(&mark_, kMarkKernel), {&count_few_, kCountKernel}, {&count_many_, kCountManyKernel}})
    require(driver_.module_function(function, module, name), "cuModuleGetFunction");
  int ptx_version = 0;
  require(driver_.function_attribute(&ptx_version, CU_FUNC_ATTRIBUTE_PTX_VERSION, mark_),
          "cuFuncGetAttribute");
  // What counts is the code that was loaded: only that built for sm_90 and later waits for its predecessor.
  start_early_ = may_start_early && ptx_version >= 90;
}

void Kernels::count_in(Counter* counters, live::Track* tracks) noexcept {
  counters_ = counters;
  tracks_ = tracks;
}

void Kernels::run(CUfunction kernel, unsigned threads, CUstream stream, const void* argument,
                  bool early) const {
  CUlaunchAttribute attribute{};
  attribute.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  attribute.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config{1, 1, 1, threads, 1, 1, 0, stream, &attribute, start_early_ && early ? 1U : 0U};
  void* arguments[] = {const_cast<void*>(argument)};
  require(driver_.launch(&config, kernel, arguments, nullptr), "cuLaunchKernelEx");
}

void Kernels::launch(CUstream stream, const Mark& mark) const { run(mark_, 1, stream, &mark, true); }

void Kernels::launch(CUstream stream, const Counting& counting, const Mark& mark, bool captured) const {
  for (size_t begin = 0; begin < counting.operations.size(); begin += kCountedPerKernel) {
    Launch one(*this, counting, begin);
    if (one.argument.last) one.argument.mark = mark;
    // An opening reads the digest that the kernel before it writes.
    run(one.function, one.threads, stream, &one.argument, !captured && (counting.closing || begin == 0));
  }
}

CUgraphNode Kernels::add_node(CUgraph graph, std::span<const CUgraphNode> after,
                              const Counting& counting) const {
  Launch one(*this, counting, 0);
  const CUDA_KERNEL_NODE_PARAMS parameters = one.node();
  CUgraphNode node = nullptr;
  require(driver_.add_node(&node, graph, after.data(), after.size(), &parameters), "cuGraphAddKernelNode");
  return node;
}

void Kernels::set_node(CUgraphNode node, const Counting& counting) const {
  Launch one(*this, counting, 0);
  const CUDA_KERNEL_NODE_PARAMS parameters = one.node();
  require(driver_.set_node(node, &parameters), "cuGraphKernelNodeSetParams");
}

}  // namespace hangtrace::device
