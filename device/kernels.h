// Launches the mark kernels, or makes graph nodes of them.
#pragma once

#include <span>

#include "device/driver.h"
#include "device/marks.h"

namespace hangtrace::device {

// What all of Kernels and Captures throw.
struct DriverFailure {
  CUresult result;
  const char* call;
};

inline void require(CUresult result, const char* call) {
  if (result != CUDA_SUCCESS) throw DriverFailure{result, call};
}

// The operations are sorted by track.
struct Counting {
  std::span<const Counted> operations;
  bool closing = false;
  std::span<const Counted>
      closes;  // as well, if it opens; they have the same tracks, and one kernel takes each
};

// Thread-safe once it is loaded. Its context must be current.
class Kernels {
 public:
  explicit Kernels(const Driver& driver) : driver_(driver) {}

  void load(CUmodule module, bool may_start_early);
  void count_in(Counter* counters, live::Track* tracks) noexcept;
  // Whether they use programmatic dependent launch.
  [[nodiscard]] bool start_early() const noexcept { return start_early_; }

  void launch(CUstream stream, const Mark& mark) const;
  // The last kernel leaves `mark` too. In a graph the edges are ordinary ones: cuGraphGetEdges fails on any
  // other kind, and allocators call it on the job's graphs.
  void launch(CUstream stream, const Counting& counting, const Mark& mark, bool captured) const;

  // These two take no more operations than one kernel does.
  [[nodiscard]] CUgraphNode add_node(CUgraph graph, std::span<const CUgraphNode> after,
                                     const Counting& counting) const;
  void set_node(CUgraphNode node, const Counting& counting) const;

 private:
  class Launch;

  void run(CUfunction kernel, unsigned threads, CUstream stream, const void* argument, bool early) const;

  const Driver& driver_;
  CUfunction mark_ = nullptr;
  CUfunction count_few_ = nullptr;
  CUfunction count_many_ = nullptr;
  bool start_early_ = false;
  Counter* counters_ = nullptr;
  live::Track* tracks_ = nullptr;
};

}  // namespace hangtrace::device
