// Driver calls that read and change a graph while it is captured, in their forms of CUDA 12.0.
#include <algorithm>
#include <bit>
#include <set>
#include <span>
#include <utility>

#include "tests/sim/cuda/capture.h"
#include "tests/sim/cuda/entry.h"
#include "tests/sim/cuda/kernels.h"

#undef cuGraphAddDependencies
#undef cuGraphRemoveDependencies
#undef cuStreamUpdateCaptureDependencies

namespace hangtrace::sim::cuda {
namespace {

Handles<CUgraphNode, Position>& nodes() { return immortal<Handles<CUgraphNode, Position>>(); }

CUgraph graph_of(const Capture& capture) { return std::bit_cast<CUgraph>(uintptr_t{capture.id}); }

Position& find_node(CUgraphNode handle, CUgraph graph) {
  Position& position = *nodes().find(handle);
  require(!position.capture->ended && graph_of(*position.capture) == graph);
  return position;
}

CUgraphNode handle_of(const std::shared_ptr<Capture>& capture, size_t index) {
  CUgraphNode& handle = capture->nodes[index].handle;
  if (handle == nullptr) handle = nodes().add(std::make_shared<Position>(Position{{}, capture, index}));
  return handle;
}

// The last real nodes of a branch before `end`. Records of events and waits for them are only edges.
void add_front(const Capture& capture, size_t branch, size_t end, std::set<size_t>& front) {
  for (size_t index = end; index-- > 0;) {
    const Node& node = capture.nodes[index];
    if (node.branch != branch) continue;
    if (node.work.run) {
      front.insert(index);
      return;
    }
    for (const size_t earlier : node.after)
      add_front(capture, capture.nodes[earlier].branch, earlier + 1, front);
  }
}

// A replay takes the nodes in their order, so one that gets a new edge goes to the end.
void move_to_the_end(Position& position) {
  std::vector<Node>& all = position.capture->nodes;
  require(all[position.node].added && std::ranges::none_of(all, [&](const Node& node) {
            return std::ranges::count(node.after, position.node) != 0;
          }));
  all.push_back(std::exchange(all[position.node], {.branch = all[position.node].branch}));
  position.node = all.size() - 1;
}

Work work_of(const CUDA_KERNEL_NODE_PARAMS* parameters) {
  require(parameters != nullptr && parameters->kernelParams != nullptr);
  return kernel_work(parameters->func, parameters->kernelParams[0], parameters->blockDimX);
}

}  // namespace

// The header declares the later forms under some of these names.
#define HANGTRACE_EXPORTED_AS(symbol, parameters) \
  CUresult old_##symbol parameters asm(#symbol);  \
  CUresult old_##symbol parameters

HANGTRACE_EXPORTED_AS(cuStreamGetCaptureInfo_v2,
                      (CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                       const CUgraphNode** front, size_t* count)) {
  return enter("cuStreamGetCaptureInfo_v2", [&] {
    const StreamPtr stream = resolve(handle);
    const std::shared_ptr<Capture> capture = stream->capture;
    output(status) = !capture           ? CU_STREAM_CAPTURE_STATUS_NONE
                     : capture->invalid ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                        : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return;
    if (id != nullptr) *id = capture->id;
    if (graph != nullptr) *graph = graph_of(*capture);
    if (front == nullptr) return;
    std::set<size_t> indices;
    const auto branch = std::ranges::find(capture->branches, stream) - capture->branches.begin();
    add_front(*capture, static_cast<size_t>(branch), capture->nodes.size(), indices);
    thread_local std::vector<CUgraphNode> handles;
    handles.clear();
    for (const size_t index : indices) handles.push_back(handle_of(capture, index));
    *front = handles.data();
    output(count) = handles.size();
  });
}

HANGTRACE_EXPORTED_AS(cuStreamUpdateCaptureDependencies,
                      (CUstream handle, CUgraphNode* added, size_t count, unsigned flags)) {
  return enter("cuStreamUpdateCaptureDependencies", [&] {
    const StreamPtr stream = resolve(handle);
    require(stream->capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
    require(flags == CU_STREAM_ADD_CAPTURE_DEPENDENCIES);
    for (CUgraphNode node : std::span(added, count))
      capture_work(stream, {}, find_node(node, graph_of(*stream->capture)));
  });
}

HANGTRACE_EXPORTED_AS(cuGraphAddDependencies,
                      (CUgraph graph, const CUgraphNode* from, const CUgraphNode* to, size_t count)) {
  return enter("cuGraphAddDependencies", [&] {
    for (size_t i = 0; i < count; ++i) {
      Position& later = find_node(to[i], graph);
      move_to_the_end(later);
      later.capture->nodes[later.node].after.push_back(find_node(from[i], graph).node);
    }
  });
}

HANGTRACE_EXPORTED_AS(cuGraphRemoveDependencies,
                      (CUgraph graph, const CUgraphNode* from, const CUgraphNode* to, size_t count)) {
  return enter("cuGraphRemoveDependencies", [&] {
    for (size_t i = 0; i < count; ++i) {
      const Position& later = find_node(to[i], graph);
      require(std::erase(later.capture->nodes[later.node].after, find_node(from[i], graph).node) == 1);
    }
  });
}

extern "C" {

CUresult cuGraphAddKernelNode_v2(CUgraphNode* handle, CUgraph graph, const CUgraphNode* after, size_t count,
                                 const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return enter(__func__, [&] {
    require(count != 0);
    const std::shared_ptr<Capture> capture = find_node(after[0], graph).capture;
    Node node{.branch = capture->branches.size(), .work = work_of(parameters), .added = true};
    for (CUgraphNode earlier : std::span(after, count)) node.after.push_back(find_node(earlier, graph).node);
    capture->branches.emplace_back();
    capture->nodes.push_back(std::move(node));
    output(handle) = handle_of(capture, capture->nodes.size() - 1);
  });
}

CUresult cuGraphKernelNodeSetParams_v2(CUgraphNode handle, const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return enter(__func__, [&] {
    const auto position = nodes().find(handle);
    require(!position->capture->ended);
    position->capture->nodes[position->node].work = work_of(parameters);
  });
}

}  // extern "C"

}  // namespace hangtrace::sim::cuda
