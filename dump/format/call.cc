#include "dump/format/call.h"

#include <array>

#include "dump/format/hash.h"

namespace hangtrace {
namespace {

constexpr auto kCalls = [] {
  std::array<CallTraits, 64> calls{};
  for (CallTraits& call : calls) call = {"operation"};
  const auto row = [&](Call call, CallTraits value) { calls[static_cast<size_t>(call)] = value; };
  row(Call::AllReduce, {.name = "AllReduce", .reduces = true});
  row(Call::Broadcast, {.name = "Broadcast", .rooted = true});
  row(Call::Reduce, {.name = "Reduce", .reduces = true, .rooted = true});
  row(Call::AllGather, {"AllGather"});
  row(Call::ReduceScatter, {.name = "ReduceScatter", .reduces = true});
  row(Call::AlltoAll, {.name = "AlltoAll", .expands = true});
  row(Call::AlltoAllv, {.name = "AlltoAllv", .expands = true});
  row(Call::Gather, {.name = "Gather", .rooted = true, .expands = true});
  row(Call::Scatter, {.name = "Scatter", .rooted = true, .expands = true});
  row(Call::Send, {"Send", Flow::Send});
  row(Call::Recv, {"Recv", Flow::Recv});
  row(Call::PutSignal, {"PutSignal", Flow::OneSided});
  row(Call::Signal, {"Signal", Flow::OneSided});
  row(Call::WaitSignal, {"WaitSignal", Flow::OneSided});
  row(Call::CommInitRank, {"CommInitRank", Flow::Creation});
  row(Call::CommInitAll, {"CommInitAll", Flow::Creation});
  row(Call::CommInitRankScalable, {"CommInitRankScalable", Flow::Creation});
  row(Call::CommSplit, {"CommSplit", Flow::Split});
  row(Call::CommShrink, {"CommShrink", Flow::Creation});
  row(Call::CommGrow, {"CommGrow", Flow::Creation});
  row(Call::CommWindowRegister, {"CommWindowRegister", Flow::Window});
  row(Call::DevCommCreate, {"DevCommCreate", Flow::Window});
  row(Call::CommSuspend, {"CommSuspend", Flow::Window});
  row(Call::CommResume, {"CommResume", Flow::Window});
  row(Call::CommFinalize, {"CommFinalize", Flow::Teardown});
  row(Call::CommDestroy, {"CommDestroy", Flow::Teardown});
  row(Call::CommAbort, {"CommAbort", Flow::Teardown});
  row(Call::CommRevoke, {"CommRevoke", Flow::Teardown});
  row(Call::Gloo, {"Gloo", Flow::Outside});
  row(Call::Mpi, {"MPI", Flow::Outside});
  row(Call::Store, {"c10d store", Flow::Outside});
  row(Call::PaddleStore, {"Paddle store", Flow::Outside});
  return calls;
}();

struct Type {
  const char* name;
  uint8_t size;
};

constexpr std::array<Type, 12> kTypes{{{"int8", 1},
                                       {"uint8", 1},
                                       {"int32", 4},
                                       {"uint32", 4},
                                       {"int64", 8},
                                       {"uint64", 8},
                                       {"float16", 2},
                                       {"float32", 4},
                                       {"float64", 8},
                                       {"bfloat16", 2},
                                       {"float8e4m3", 1},
                                       {"float8e5m2", 1}}};
constexpr std::array<Type, 6> kOtherTypes{
    {{"bool", 1}, {"int16", 2}, {"uint16", 2}, {"complex64", 8}, {"complex128", 16}, {"unknown", 1}}};

// It has no name if it is not known.
Type type_of(size_t type) noexcept {
  if (type < kTypes.size()) return kTypes[type];
  return type - kBool < kOtherTypes.size() ? kOtherTypes[type - kBool] : Type{nullptr, 1};
}

}  // namespace

const CallTraits& traits(Call call) noexcept {
  const auto index = static_cast<size_t>(call);
  return kCalls[index < kCalls.size() ? index : 0];
}

std::string type_name(uint8_t type) {
  return type_of(type).name != nullptr ? type_of(type).name : "type " + std::to_string(type);
}

std::string reduction_name(uint8_t reduction) {
  constexpr std::array kNames{"sum", "prod", "max", "min", "avg"};
  return reduction < kNames.size() ? kNames[reduction] : "user-defined";
}

uint64_t bytes(const Arguments& arguments) noexcept { return arguments.count * type_of(arguments.type).size; }

uint64_t signature(const Arguments& arguments) noexcept {
  const CallTraits& call = traits(arguments.call);
  if (has_peer(call.flow)) return combine(0, bytes(arguments));
  if (call.flow != Flow::Collective) return 0;
  auto kind = static_cast<uint64_t>(arguments.call);
  if (call.reduces) kind |= uint64_t{arguments.type} << 8 | uint64_t{arguments.reduction} << 16;
  if (call.rooted) kind |= uint64_t{static_cast<uint32_t>(arguments.peer)} << 32;
  return combine(kind, call.reduces ? arguments.count : bytes(arguments));
}

}  // namespace hangtrace
