// One recorded call, as a snapshot has it. The numbers of the enumerations are part of the dump format.
#pragma once

#include <cstdint>
#include <tuple>

#include "dump/format/call.h"
#include "dump/format/hardware.h"

namespace hangtrace {

enum class HostState : uint8_t {
  Returned = 0,
  Entered = 1,   // still inside NCCL, or in progress and being polled
  Detached = 2,  // in progress on a non-blocking communicator that nobody polls
  Failed = 3,
};

enum class GpuState : uint8_t { Unknown = 0, Queued = 1, Reached = 2, Finished = 3 };

struct Operation {
  uint64_t id = 0;      // grows with each call in the process; 0 where the GPU alone saw the operation
  uint64_t launch = 0;  // the id of the first operation of its group
  uint32_t channel = 0;
  uint64_t position = 0;  // from 1; 0 if it has none yet
  Arguments arguments;
  uint64_t stream = 0;
  uint32_t thread = 0;
  uint32_t site = 0;  // a Site::id, or 0
  HostState host = HostState::Returned;
  GpuState gpu = GpuState::Unknown;
  bool aborted = false;
  uint8_t result = 0;    // an ncclResult_t
  Duration age{};        // since the call
  Duration waited{};     // without progress; it stops growing at an abort or a failure
  Duration host_time{};  // inside NCCL
  Duration gpu_time{};   // from reached to finished, where kernels marked both
  uint64_t origin = 0;  // of one that has waited: equal for the same call from the same lines, in any process
  // It has no opening mark of its own, so Reached means only that the GPU is somewhere in its stretch.
  bool in_stretch = false;

  // Then its peer is a rank as the launcher numbers them, or -1 if the library does not tell.
  [[nodiscard]] bool is_outside() const noexcept { return traits(arguments.call).flow == Flow::Outside; }
  [[nodiscard]] bool stopped() const noexcept { return aborted || host == HostState::Failed; }
  // Tells it from the others in its snapshot.
  [[nodiscard]] auto identity() const noexcept { return std::tuple(id, channel, position); }
};

}  // namespace hangtrace
