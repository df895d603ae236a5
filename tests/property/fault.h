// Plants one fault in a valid program.
#pragma once

#include <array>
#include <string_view>

#include "tests/property/execution.h"

namespace hangtrace::model {

enum class FaultKind : uint8_t {
  None,
  StopsCalling,
  Exits,
  ExitsWithError,
  Killed,
  Frozen,
  GpuStalls,
  OtherOperation,
  OtherCount,
  OtherType,
  OtherRoot,
  OtherReduction,
  OtherSendSize,
  SkipsCall,
  SwapsCommunicators,
  NetworkStops,
};

constexpr std::array<std::string_view, 16> kFaultNames{
    "none",         "stops calling",   "exits",           "exits with an error", "killed",
    "frozen",       "GPU stalls",      "other operation", "other count",         "other type",
    "other root",   "other reduction", "other send size", "skips a call",        "swaps communicators",
    "network stops"};

constexpr std::string_view name(FaultKind kind) { return kFaultNames[static_cast<size_t>(kind)]; }

struct Fault {
  FaultKind kind = FaultKind::None;
  int rank = -1;
  int step = -1;
};

// Draws a kind that the program has a place for, after its communicators have been created.
Fault plant(Program& program, const Execution& healthy, Dice& dice);

}  // namespace hangtrace::model
