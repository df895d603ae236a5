// This code runs on the job's threads. It changes no result or errno, and whatever goes wrong in it, the real
// call is made.
#include "shim/paddle/wrappers.h"

#include <algorithm>
#include <array>

#include "shim/runtime/runtime.h"

namespace hangtrace::paddle {
namespace {

constinit const CallSource* traced_source = nullptr;

int32_t narrow(size_t number) { return static_cast<int32_t>(std::min<size_t>(number, INT32_MAX)); }

Request moves(Call call, size_t count, unsigned type, unsigned reduction, size_t peer, Handle comm,
              void* stream) {
  // By C_DataType and C_CCLReduceOp, in the numbers of the dumps.
  constexpr std::array<uint8_t, 16> kTypes{kUnrecorded, kBool, 1, kUint16, 3, 5, 0,          kInt16,
                                           2,           4,     6, 7,       8, 9, kComplex64, kComplex128};
  constexpr std::array<uint8_t, 5> kReductions{0, 4, 2, 3, 1};
  return {Request::Action::Operation,
          {type != 0 && type < kTypes.size() ? count : 0, narrow(peer), call,
           kTypes[type < kTypes.size() ? type : 0],
           reduction < kReductions.size() ? kReductions[reduction] : kUserReduction},
          comm,
          stream};
}

Request joins(size_t size, const RootId* id, size_t rank, Handle* made) {
  return {.action = Request::Action::Create,
          .arguments = {.call = Call::CommInitRank},
          .created = made,
          .size = narrow(size),
          .rank = narrow(rank),
          .unique_id = id != nullptr ? std::span(id->bytes, id->size) : std::span<const char>()};
}

Request leaves(Handle comm) { return {Request::Action::Operation, {.call = Call::CommDestroy}, comm}; }

Result result_of(int status) {
  if (status == kSuccess || status == kWarning) return {};
  return {status == kInvalid ? Result::Status::Rejected : Result::Status::Failed,
          static_cast<uint8_t>(kPluginResults + status)};
}

template <class Invoke>
[[gnu::always_inline]] inline int intercept(const Caller& caller, Request request, Invoke invoke) {
  if (passes_through()) return invoke();
  request.source = traced_source;
  TracedCall call(request, caller);
  const int status = invoke();
  call.finish(result_of(status));
  return status;
}

#define HANGTRACE_XCCL_WRAPPER(name, parameters, arguments, request)                              \
  constinit void* real_##name = nullptr;                                                          \
  int name parameters {                                                                           \
    const Caller caller{reinterpret_cast<uintptr_t>(__builtin_return_address(0)),                 \
                        reinterpret_cast<uintptr_t>(__builtin_frame_address(0))};                 \
    return intercept(caller, request,                                                             \
                     [&] { return reinterpret_cast<int(*) parameters>(real_##name) arguments; }); \
  }
HANGTRACE_XCCL_CALLS(HANGTRACE_XCCL_WRAPPER)

}  // namespace

void wrap_calls(void** calls, const CallSource& source) noexcept {
  traced_source = &source;
#define HANGTRACE_XCCL_REPLACE(name, ...) real_##name = replace(*calls++, name);
  HANGTRACE_XCCL_CALLS(HANGTRACE_XCCL_REPLACE)
}

}  // namespace hangtrace::paddle
