// A wrapped call, in the terms that the recorder needs.
#pragma once

#include <cstdint>

#include "dump/format/call.h"

namespace hangtrace {

using Handle = void*;  // an ncclComm_t

// ncclResult_t's values that the recorder tells apart.
namespace result {
constexpr int kSuccess = 0;
constexpr int kSystemError = 2;
constexpr int kInvalidArgument = 4;
constexpr int kInvalidUsage = 5;
constexpr int kInProgress = 7;

constexpr bool is_error(int value) noexcept { return value != kSuccess && value != kInProgress; }
constexpr bool is_rejection(int value) noexcept {
  return value == kInvalidArgument || value == kInvalidUsage;
}
}  // namespace result

constexpr size_t kUniqueIdSize = 128;
constexpr int kNoColor = -1;

struct Request {
  enum class Action : uint8_t { Operation, Create, GroupStart, GroupEnd, GroupDiscard, Poll };

  Action action = Action::Operation;
  Arguments arguments;
  Handle communicator = nullptr;  // for Create, the parent
  void* stream = nullptr;

  Handle* created = nullptr;
  int size = 0;
  int rank = 0;
  const void* unique_id = nullptr;
  const int* list = nullptr;  // the devices of InitAll, the ranks that Shrink excludes, or Poll's answer
  int list_size = 0;
  bool aborts_parent = false;
};

// Where a wrapper was called from.
struct Caller {
  uintptr_t return_address = 0;
  uintptr_t frame = 0;  // the wrapper's own
};

// The questions that the recorder asks NCCL about a communicator that is ready.
struct Queries {
  int (*size)(Handle, int*) = nullptr;
  int (*rank)(Handle, int*) = nullptr;
  int (*device)(Handle, int*) = nullptr;
  int (*version)(int*) = nullptr;
};

}  // namespace hangtrace
