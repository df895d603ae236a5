#include "tests/sim/cuda/capture.h"

#include <algorithm>
#include <utility>

namespace hangtrace::sim::cuda {
namespace {

using Captures = std::vector<std::shared_ptr<Capture>>;

Captures& open_captures() { return immortal<Captures>(); }

void require_or_invalidate(Capture& capture, bool condition, CUresult otherwise) {
  if (!condition) capture.invalid = true;
  require(condition, otherwise);
}

// Whether all captured work comes before the end of the origin stream.
bool joined(const Capture& capture) {
  std::vector<size_t> awaited(capture.branches.size());  // per branch, the nodes before this index
  awaited.front() = capture.nodes.size();
  for (size_t index = capture.nodes.size(); index-- > 0;) {
    const Node& node = capture.nodes[index];
    if (index >= awaited[node.branch]) {
      if (node.work.run && !node.added) return false;
      continue;
    }
    for (const size_t earlier : node.after) {
      size_t& end = awaited[capture.nodes[earlier].branch];
      end = std::max(end, earlier + 1);
    }
  }
  return true;
}

bool blocking_and_capturing(const StreamPtr& stream) {
  return stream->blocking == Blocking::kYes && stream->capture;
}

}  // namespace

CUstreamCaptureMode& thread_capture_mode() {
  thread_local CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  return mode;
}

void begin_capture(const StreamPtr& stream, CUstreamCaptureMode mode) {
  require(stream != stream->context->legacy, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  require(!stream->capture, CUDA_ERROR_ILLEGAL_STATE);
  static cuuint64_t captures = 0;
  stream->capture = std::make_shared<Capture>(
      Capture{.id = ++captures, .mode = mode, .thread = std::this_thread::get_id(), .branches = {stream}});
  open_captures().push_back(stream->capture);
}

Graph end_capture(const StreamPtr& stream) {
  const std::shared_ptr<Capture> capture = stream->capture;
  require(capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
  require_or_invalidate(*capture, capture->branches.front() == stream, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
  require(capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED || capture->thread == std::this_thread::get_id(),
          CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
  capture->ended = true;
  for (const StreamPtr& branch : capture->branches) {
    if (branch) branch->capture = nullptr;
  }
  std::erase(open_captures(), capture);
  require(!capture->invalid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  require(joined(*capture), CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  return {stream->context, capture->branches.size(), std::move(capture->nodes)};
}

Position capture_work(const StreamPtr& stream, Work work, const Position& after) {
  const std::shared_ptr<Capture> capture = stream->capture ? stream->capture : after.capture;
  require(!after.capture || !after.capture->ended);
  require(!capture->invalid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  require_or_invalidate(*capture, !after.point.stream, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  require_or_invalidate(*capture, !after.capture || after.capture == capture,
                        CUDA_ERROR_STREAM_CAPTURE_MERGE);
  require_or_invalidate(*capture, stream != stream->context->legacy, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  if (!stream->capture) {
    stream->capture = capture;
    capture->branches.push_back(stream);
  }
  const auto branch = std::ranges::find(capture->branches, stream) - capture->branches.begin();
  capture->nodes.push_back({.branch = static_cast<size_t>(branch), .work = std::move(work)});
  if (after.capture) capture->nodes.back().after.push_back(after.node);
  return {.capture = capture, .node = capture->nodes.size() - 1};
}

bool tied_to_capture(const StreamPtr& stream) {
  const Context& context = *stream->context;
  return stream == context.legacy && std::ranges::any_of(context.streams, blocking_and_capturing);
}

void forbid_unsafe_call() {
  const CUstreamCaptureMode mode = thread_capture_mode();
  if (mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  bool safe = true;
  for (const auto& capture : open_captures()) {
    const bool own = capture->thread == std::this_thread::get_id();
    const bool global = mode == CU_STREAM_CAPTURE_MODE_GLOBAL && capture->mode == mode;
    if (global || (own && capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED)) {
      capture->invalid = true;
      safe = false;
    }
  }
  require(safe, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void forbid_tie_to_capture(const StreamPtr& stream) {
  if (!tied_to_capture(stream)) return;
  for (const StreamPtr& other : stream->context->streams) {
    if (blocking_and_capturing(other)) other->capture->invalid = true;
  }
  throw Failure{CUDA_ERROR_STREAM_CAPTURE_IMPLICIT};
}

void forbid_capturing(const Stream& stream) {
  if (stream.capture) require_or_invalidate(*stream.capture, false, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void forbid_captured(const Position& position) {
  if (position.capture) require_or_invalidate(*position.capture, false, CUDA_ERROR_CAPTURED_EVENT);
}

}  // namespace hangtrace::sim::cuda
