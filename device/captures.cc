#include "device/captures.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace hangtrace::device {
namespace {

// The job has given the stream a programmatic dependency. CUDA 12.0's header has no name for this.
constexpr auto kLossyQuery = static_cast<CUresult>(402);
// Nothing tells when a capture has ended.
constexpr size_t kMarkedKept = 256;

bool has_track(std::span<const Counted> operations, const Counted& wanted) {
  return std::ranges::binary_search(operations, wanted.track, {}, &Counted::track);
}

bool have_the_same_tracks(std::span<const Counted> one, std::span<const Counted> other) {
  return std::max(one.size(), other.size()) <= kCountedPerKernel &&
         std::ranges::all_of(one, [&](const Counted& each) { return has_track(other, each); }) &&
         std::ranges::all_of(other, [&](const Counted& each) { return has_track(one, each); });
}

void add_to_stretch(std::vector<Counted>& stretch, std::span<const Counted> operations) {
  for (Counted operation : operations) {
    operation.shape = live::in_stretch(operation.shape);
    stretch.insert(std::ranges::upper_bound(stretch, operation.track, {}, &Counted::track), operation);
  }
}

}  // namespace

Captures::Front Captures::front_of(CUstream stream) const {
  Front front;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUgraphNode* nodes = nullptr;
  size_t count = 0;
  require(driver_.capture_info(stream, &status, &front.capture, &front.graph, nullptr, nullptr),
          "cuStreamGetCaptureInfo");
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
    throw DriverFailure{CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "cuStreamGetCaptureInfo"};
  const CUresult result = driver_.capture_info(stream, &status, nullptr, nullptr, &nodes, &count);
  if (result == kLossyQuery) return front;
  require(result, "cuStreamGetCaptureInfo");
  front.nodes.assign(nodes, nodes + count);
  return front;
}

void Captures::open(CUstream stream, std::span<const Counted> operations, bool may_stretch) {
  const Front front = front_of(stream);
  const std::lock_guard lock(mutex_);
  const auto newest_first = std::views::reverse(marked_);
  const auto found = std::ranges::find(newest_first, front.capture, &Marked::capture);
  Marked* last = found != newest_first.end() ? &*found : nullptr;
  Marked* alike = last != nullptr && !last->is_open && last->closing != nullptr &&
                          have_the_same_tracks(last->operations, operations)
                      ? last
                      : nullptr;
  // A stretch would hide a wait for another stream's launch, and with it a deadlock.
  Marked next{front.capture, stream, last == nullptr || (last->one_stream && last->stream == stream)};
  if (!may_stretch || alike == nullptr || !next.one_stream) {
    next.operations.assign(operations.begin(), operations.end());
  } else if (alike->stretched != 0 && alike->stretched < kLaunchesInAStretch && alike->opening != nullptr &&
             alike->operations.size() + operations.size() <= kOperationsInAStretch) {
    extend(*alike, operations);
    return;
  } else {
    next.stretched = 1;
    add_to_stretch(next.operations, operations);
  }
  begin(next, alike, front);
  std::erase_if(marked_, [&](const Marked& old) {
    return old.capture == next.capture && !old.is_open && old.leaf_after.empty();
  });
  if (marked_.size() == kMarkedKept) marked_.pop_front();
  marked_.push_back(std::move(next));
}

void Captures::extend(Marked& stretch, std::span<const Counted> operations) const {
  add_to_stretch(stretch.operations, operations);
  ++stretch.stretched;
  stretch.is_open = true;
  kernels_.set_node(stretch.opening, {.operations = stretch.operations, .closes = stretch.closes});
}

void Captures::begin(Marked& next, Marked* alike, const Front& front) {
  if (next.stretched != 0 && !alike->leaf_after.empty()) {
    next.closes = alike->operations;
    next.closing = alike->closing;
    next.leaf_after = std::exchange(alike->leaf_after, {});
  } else if (alike != nullptr && alike->closing == front.only_node()) {
    next.closes = alike->operations;
    next.opening = alike->closing;
    kernels_.set_node(next.opening, {.operations = next.operations, .closes = next.closes});
    return;
  }
  join_leaves(next);
  kernels_.launch(next.stream, {.operations = next.operations, .closes = next.closes}, {}, true);
  if (next.stretched != 0) next.opening = front_of(next.stream).only_node();
}

// Otherwise the next opening kernel could overtake a leaf, which would look like launches that overlap. NCCL
// has already put that launch behind the leaf's, so the job waits for nothing new.
void Captures::join_leaves(const Marked& next) {
  for (Marked& old : marked_) {
    if (old.capture != next.capture || old.is_open || old.leaf_after.empty() ||
        std::ranges::none_of(old.operations,
                             [&](const Counted& one) { return has_track(next.operations, one); }))
      continue;
    require(driver_.update_dependencies(next.stream, &old.closing, 1, CU_STREAM_ADD_CAPTURE_DEPENDENCIES),
            "cuStreamUpdateCaptureDependencies");
    old.leaf_after.clear();
  }
}

void Captures::close(CUstream stream, std::span<const Counted> operations) {
  Front front = front_of(stream);
  const std::lock_guard lock(mutex_);
  const auto newest_first = std::views::reverse(marked_);
  const auto own = std::ranges::find_if(newest_first, [&](const Marked& one) {
    return one.capture == front.capture && one.stream == stream && one.is_open &&
           has_track(one.operations, operations.front());
  });
  const bool is_known = own != newest_first.end();
  if (is_known) own->is_open = false;
  if (is_known && own->stretched != 0) {
    place_leaf(*own, std::move(front));
    return;
  }
  kernels_.launch(stream, {.operations = operations, .closing = true}, {}, true);
  if (is_known) own->closing = front_of(stream).only_node();
}

void Captures::place_leaf(Marked& stretch, Front front) const {
  if (front.nodes.empty()) throw DriverFailure{CUDA_ERROR_NOT_SUPPORTED, "cuStreamGetCaptureInfo"};
  const Counting closing{.operations = stretch.operations, .closing = true};
  const auto edges = [&](auto change, const std::vector<CUgraphNode>& from) {
    const std::vector to(from.size(), stretch.closing);
    return change(front.graph, from.data(), to.data(), from.size());
  };
  if (stretch.closing == nullptr) {
    stretch.closing = kernels_.add_node(front.graph, front.nodes, closing);
  } else {
    require(edges(driver_.remove_edges, stretch.leaf_after), "cuGraphRemoveDependencies");
    require(edges(driver_.add_edges, front.nodes), "cuGraphAddDependencies");
    kernels_.set_node(stretch.closing, closing);
  }
  stretch.leaf_after = std::move(front.nodes);
}

}  // namespace hangtrace::device
