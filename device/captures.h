// Places the marks of launches in graphs that are being captured.
//
// A launch has an opening and a closing kernel. Where one on the same tracks follows it directly, the closing
// kernel opens that one too.
//
// A stretch is several such launches, with any work between them, that one opening kernel counts. A capture
// does not say which launch is its last, and no node can be removed from it. So a stretch's closing kernel is
// a leaf that is moved behind each launch as it comes, and its opening kernel's argument grows.
#pragma once

#include <deque>
#include <mutex>
#include <vector>

#include "device/kernels.h"

namespace hangtrace::device {

// Under HANGTRACE_MARKS=light.
constexpr unsigned kLaunchesInAStretch = 16;
// A heartbeat has room for so many.
constexpr size_t kOperationsInAStretch = 32;

// Thread-safe. The operations are sorted by track, and are the same in `open` and in `close`.
class Captures {
 public:
  Captures(const Driver& driver, const Kernels& kernels) : driver_(driver), kernels_(kernels) {}

  void open(CUstream stream, std::span<const Counted> operations, bool may_stretch);
  void close(CUstream stream, std::span<const Counted> operations);

 private:
  // Where a stream is in its capture.
  struct Front {
    cuuint64_t capture = 0;
    CUgraph graph = nullptr;
    std::vector<CUgraphNode> nodes;  // empty if they cannot be known

    [[nodiscard]] CUgraphNode only_node() const { return nodes.size() == 1 ? nodes.front() : nullptr; }
  };

  // A launch or a stretch.
  struct Marked {
    cuuint64_t capture = 0;
    CUstream stream = nullptr;
    bool one_stream = true;  // has had all of the capture's launches so far
    bool is_open = true;
    unsigned stretched = 0;  // launches, if it is a stretch
    std::vector<Counted> operations;
    std::vector<Counted> closes;  // what its opening kernel closes
    CUgraphNode opening = nullptr;
    CUgraphNode closing = nullptr;
    std::vector<CUgraphNode> leaf_after;  // empty unless that is a leaf
  };

  [[nodiscard]] Front front_of(CUstream stream) const;
  void extend(Marked& stretch, std::span<const Counted> operations) const;
  void begin(Marked& next, Marked* alike, const Front& front);
  void join_leaves(const Marked& next);
  void place_leaf(Marked& stretch, Front front) const;

  const Driver& driver_;
  const Kernels& kernels_;
  std::mutex mutex_;
  std::deque<Marked> marked_;  // each capture's last, and those that are open or have leaves; oldest first
};

}  // namespace hangtrace::device
