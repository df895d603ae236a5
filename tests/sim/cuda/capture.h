// Stream capture, and the rules that say which calls break one.
#pragma once

#include <thread>
#include <vector>

#include "tests/sim/cuda/stream.h"

namespace hangtrace::sim::cuda {

// A node follows the earlier nodes of its branch: one branch per captured stream, the origin's first.
struct Node {
  size_t branch = 0;
  Work work;
  std::vector<size_t> after;
  bool added = false;            // by hand, on a branch of its own that need not be joined
  CUgraphNode handle = nullptr;  // once it has been asked for
};

struct Graph {
  ContextPtr context;
  size_t branches = 0;
  std::vector<Node> nodes;
};

struct Capture {
  cuuint64_t id = 0;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::thread::id thread;
  bool invalid = false;
  bool ended = false;
  std::vector<StreamPtr> branches;  // null for an added node
  std::vector<Node> nodes;
};

CUstreamCaptureMode& thread_capture_mode();

void begin_capture(const StreamPtr& stream, CUstreamCaptureMode mode);
Graph end_capture(const StreamPtr& stream);
// A stream that waits for a captured position joins that capture.
Position capture_work(const StreamPtr& stream, Work work, const Position& after);

// Whether this is a legacy stream and a stream that synchronises with it is capturing.
bool tied_to_capture(const StreamPtr& stream);

// Each of these fails the call and invalidates the captures that it conflicts with, if there are any.
void forbid_unsafe_call();
void forbid_tie_to_capture(const StreamPtr& stream);
void forbid_capturing(const Stream& stream);
void forbid_captured(const Position& position);

}  // namespace hangtrace::sim::cuda
