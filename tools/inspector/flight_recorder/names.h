// PyTorch's names for calls and types.
#pragma once

#include <string_view>

#include "dump/format/call.h"

namespace hangtrace::flight_recorder {

// Which of an entry's tensors give the count that all ranks must agree on.
enum class Sized : uint8_t { ByInputs, ByOutputs, Not };

struct CallName {
  std::string_view name;  // without the "nccl:" before it
  Call call = Call::Unknown;
  Sized sized = Sized::Not;
};

// Its call is Unknown if the name is.
const CallName& call_named(std::string_view name) noexcept;
// Empty for a call that PyTorch does not record.
std::string_view torch_name(Call call) noexcept;

// An ncclDataType_t, or kUnrecorded.
uint8_t type_named(std::string_view name) noexcept;
std::string_view torch_type_name(uint8_t type) noexcept;

}  // namespace hangtrace::flight_recorder
