// Driver calls that capture and replay graphs.
#include <utility>

#include "tests/sim/cuda/capture.h"
#include "tests/sim/cuda/entry.h"

namespace hangtrace::sim::cuda {
namespace {

struct Executable {
  Graph graph;
  // The first branch runs on the stream of the launch, and each other on one of these.
  std::vector<StreamPtr> side_streams;
  Order launches = std::make_shared<Point>();
};

Handles<CUgraph, Graph>& graphs() { return immortal<Handles<CUgraph, Graph>>(); }
Handles<CUgraphExec, Executable>& executables() { return immortal<Handles<CUgraphExec, Executable>>(); }

void replay(Lock& lock, const Executable& executable, const StreamPtr& stream) {
  submit(lock, stream, {.order = executable.launches});
  std::vector<Point> points;
  points.reserve(executable.graph.nodes.size());
  for (const Node& node : executable.graph.nodes) {
    std::vector<Point> after;
    after.reserve(node.after.size());
    for (const size_t earlier : node.after) after.push_back(points[earlier]);
    const StreamPtr& branch = node.branch == 0 ? stream : executable.side_streams[node.branch - 1];
    points.push_back(push(branch, node.work, std::move(after)));
  }
  push(stream, {}, std::move(points));
  *executable.launches = {stream, stream->submitted};
}

}  // namespace

extern "C" {

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return enter(__func__, [&] { std::swap(output(mode), thread_capture_mode()); });
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  return enter(__func__, [&] { begin_capture(resolve(stream), mode); });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return enter(__func__, [&] {
    output(graph) = nullptr;
    *graph = graphs().add(std::make_shared<Graph>(end_capture(resolve(stream))));
  });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  return enter(__func__, [&] {
    const StreamPtr stream = resolve(handle);
    require(!tied_to_capture(stream), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    output(status) = CU_STREAM_CAPTURE_STATUS_NONE;
    if (!stream->capture) return;
    *status =
        stream->capture->invalid ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* handle, CUgraph graph, unsigned long long /*flags*/) {
  return enter(__func__, [&] {
    const auto executable = std::make_shared<Executable>(Executable{.graph = *graphs().find(graph)});
    for (size_t branch = 1; branch < executable->graph.branches; ++branch) {
      executable->side_streams.push_back(create_stream(executable->graph.context, Blocking::kNo));
    }
    output(handle) = executables().add(executable);
  });
}

CUresult cuGraphLaunch(CUgraphExec executable_handle, CUstream stream_handle) {
  return enter(__func__, [&](Lock& lock) {
    const auto executable = executables().find(executable_handle);
    const StreamPtr stream = resolve(stream_handle);
    executable->graph.context->require_usable();
    forbid_capturing(*stream);
    replay(lock, *executable, stream);
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return enter(__func__, [&] { graphs().take(graph); });
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
  return enter(__func__, [&] {
    const auto executable = executables().take(handle);
    for (const StreamPtr& stream : executable->side_streams) destroy_stream(*stream);
  });
}

}  // extern "C"

}  // namespace hangtrace::sim::cuda
