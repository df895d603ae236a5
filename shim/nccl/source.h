// NCCL's arguments and results, in the recorder's terms. All of it is safe from any thread and never blocks.
#pragma once

#include "shim/record/request.h"

namespace hangtrace::nccl {

extern const CallSource kSource;

struct UniqueId {
  char bytes[128];
};

// The values of ncclResult_t that are told apart.
constexpr int kSuccess = 0;
constexpr int kSystemError = 2;
constexpr int kInvalidArgument = 4;
constexpr int kInvalidUsage = 5;
constexpr int kInProgress = 7;

struct Poll : Request {
  const int* answer = nullptr;
};

constexpr Result result_of(const Request& /*request*/, int code) {
  using enum Result::Status;
  const bool rejected = code == kInvalidArgument || code == kInvalidUsage;
  return {code == kSuccess      ? Done
          : code == kInProgress ? InProgress
          : rejected            ? Rejected
                                : Failed,
          static_cast<uint8_t>(code)};
}

// Any error that comes later has ended the communicator. A truncated message is an ncclInvalidUsage.
constexpr Result result_of(const Poll& poll, int code) {
  if (code != kSuccess || poll.answer == nullptr) return {Result::Status::NoAnswer};
  Result answer = result_of(Request{}, *poll.answer);
  if (answer.rejected()) answer.status = Result::Status::Failed;
  return answer;
}

// What the rows of table.h ask for.
namespace ask {

inline Request moves(Call call, size_t count, int type, int reduction, int peer, Handle comm, void* stream) {
  const auto kept =
      static_cast<uint8_t>(reduction >= 0 && reduction < kUserReduction ? reduction : kUserReduction);
  // The legacy stream has two handles.
  constexpr uintptr_t kLegacyStream = 1;
  if (reinterpret_cast<uintptr_t>(stream) == kLegacyStream) stream = nullptr;
  return {Request::Action::Operation, {count, peer, call, static_cast<uint8_t>(type), kept}, comm, stream};
}

inline Request waits(Call call, Handle comm) { return moves(call, 0, 0, 0, 0, comm, nullptr); }

constexpr Request joins(Call call, Handle parent, Handle* created, int size, int rank, const UniqueId* id) {
  return {Request::Action::Create,
          {.call = call},
          parent,
          nullptr,
          created,
          size,
          rank,
          id != nullptr ? std::span<const char>(id->bytes) : std::span<const char>()};
}

constexpr Request with_list(Request request, const int* list, int count) {
  if (list != nullptr && count > 0) request.list = {list, static_cast<size_t>(count)};
  return request;
}

// Takes an ncclConfig_t of any release, or null.
Request with_config(Request request, const void* config) noexcept;

constexpr Request joins_all(Handle* created, int size, const int* devices) {
  return with_list(joins(Call::CommInitAll, nullptr, created, size, 0, nullptr), devices, size);
}

constexpr Request splits(Handle parent, int color, Handle* created) {
  constexpr int kNoColor = -1;
  Request request = joins(Call::CommSplit, parent, created, 0, 0, nullptr);
  request.arguments.peer = color;
  request.stays_out = color == kNoColor;
  return request;
}

constexpr Request shrinks(Handle parent, const int* excluded, int count, Handle* created, int flags) {
  constexpr int kShrinkAbort = 1;
  Request request = joins(Call::CommShrink, parent, created, 0, 0, nullptr);
  request.aborts_parent = (flags & kShrinkAbort) != 0;
  return with_list(request, excluded, count);
}

constexpr Poll polls(Handle comm, const int* answer) {
  return {{.action = Request::Action::Poll, .communicator = comm}, answer};
}

}  // namespace ask
}  // namespace hangtrace::nccl
