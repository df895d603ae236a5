#include "tools/inspector/flight_recorder/names.h"

#include <algorithm>

namespace hangtrace::flight_recorder {
namespace {

// The first name of each call is the one that is written.
constexpr CallName kCalls[] = {
    {"all_reduce", Call::AllReduce, Sized::ByInputs},
    {"allreduce_coalesced", Call::AllReduce, Sized::ByInputs},
    {"all_reduce_barrier", Call::AllReduce, Sized::ByInputs},
    {"barrier", Call::AllReduce, Sized::Not},
    {"broadcast", Call::Broadcast, Sized::ByOutputs},
    {"_broadcast_oop", Call::Broadcast, Sized::ByOutputs},
    {"reduce", Call::Reduce, Sized::ByInputs},
    {"_reduce_oop", Call::Reduce, Sized::ByInputs},
    {"all_gather", Call::AllGather, Sized::ByInputs},
    {"_all_gather_base", Call::AllGather, Sized::ByInputs},
    {"all_gather_into_tensor_coalesced", Call::AllGather, Sized::ByInputs},
    {"ALLGATHER_coalesced", Call::AllGather, Sized::Not},
    {"reduce_scatter", Call::ReduceScatter, Sized::ByOutputs},
    {"_reduce_scatter_base", Call::ReduceScatter, Sized::ByOutputs},
    {"reduce_scatter_tensor_coalesced", Call::ReduceScatter, Sized::ByOutputs},
    {"REDUCE_SCATTER_coalesced", Call::ReduceScatter, Sized::Not},
    // Its splits may be uneven, and are not recorded.
    {"all_to_all", Call::AlltoAll, Sized::Not},
    {"gather", Call::Gather, Sized::ByInputs},
    {"scatter", Call::Scatter, Sized::ByOutputs},
    {"send", Call::Send, Sized::ByInputs},
    {"recv", Call::Recv, Sized::ByOutputs},
};

// By ncclDataType_t.
constexpr std::string_view kTypes[] = {"Char", "Byte",  "Int",    "UInt32",   "Long",          "UInt64",
                                       "Half", "Float", "Double", "BFloat16", "Float8_e4m3fn", "Float8_e5m2"};

}  // namespace

const CallName& call_named(std::string_view name) noexcept {
  static constexpr CallName kUnknown;
  const auto* found = std::ranges::find(kCalls, name, &CallName::name);
  return found != std::end(kCalls) ? *found : kUnknown;
}

std::string_view torch_name(Call call) noexcept {
  const auto* found =
      std::ranges::find(kCalls, call == Call::AlltoAllv ? Call::AlltoAll : call, &CallName::call);
  return found != std::end(kCalls) ? found->name : "";
}

uint8_t type_named(std::string_view name) noexcept {
  const auto* found = std::ranges::find(kTypes, name == "Bool" ? "Byte" : name);
  return found != std::end(kTypes) ? static_cast<uint8_t>(found - kTypes) : kUnrecorded;
}

std::string_view torch_type_name(uint8_t type) noexcept {
  return kTypes[type < std::size(kTypes) ? type : 1];
}

}  // namespace hangtrace::flight_recorder
