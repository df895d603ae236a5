#include "shim/stacks/peer_waits.h"

#include <algorithm>

namespace hangtrace {
namespace {

using Ends = PeerWait::Ends;

// A native frame by the start of its symbol, or a Python frame by its function and the end of its file.
struct FramePattern {
  std::string_view function;
  std::string_view file;

  [[nodiscard]] bool is_in(const Stack& stack) const {
    return std::ranges::any_of(file.empty() ? stack.native : stack.python, [&](const Frame& frame) {
      return file.empty() ? frame.function.starts_with(function)
                          : frame.function == function && frame.file.ends_with(file);
    });
  }
};

// The first row that matches counts. MPI's other calls spin, and are wrapped in shim/mpi.
constexpr std::pair<FramePattern, PeerWait> kPeerWaits[] = {
    {{"_ZN4c10d8TCPStoreC"}, {Call::Store, Ends::WhenItLeaves}},
    {{"_ZN4c10d8TCPStore14waitForWorkers"}, {Call::Store, Ends::WhenItLeaves}},
    {{"_create_c10d_store", "torch/distributed/rendezvous.py"}, {Call::Store, Ends::WhenItLeaves}},
    {{"_store_based_barrier", "torch/distributed/distributed_c10d.py"}, {Call::Store, Ends::WhenItLeaves}},
    {{"_ZN4c10d8TCPStore"}, {Call::Store}},
    {{"_ZN4c10d9FileStore"}, {Call::Store, Ends::WhenItReads}},
    {{"_ZN3phi11distributed8TCPStoreC"}, {Call::PaddleStore, Ends::WhenItLeaves}},
    {{"_ZN3phi11distributed8TCPStore11waitWorkers"}, {Call::PaddleStore, Ends::WhenItLeaves}},
    {{"_ZN3phi11distributed8TCPStore"}, {Call::PaddleStore}},
    {{"_ZN4c10d4Work4wait"}, {Call::Gloo}},  // NCCL's work has a wait of its own
    {{"_ZN4c10d16ProcessGroupGloo"}, {Call::Gloo}},
    {{"_ZN4gloo"}, {Call::Gloo}},
    {{"MPI_Init"}, {Call::Mpi, Ends::WhenItLeaves}},
    {{"PMPI_Init"}, {Call::Mpi, Ends::WhenItLeaves}},
};

constexpr FramePattern kLaunching[] = {
    {"start_processes", "torch/multiprocessing/spawn.py"},
    {"launch_agent", "torch/distributed/launcher/api.py"},
};

}  // namespace

std::optional<PeerWait> find_peer_wait(const Stack& stack) {
  for (const auto& [pattern, wait] : kPeerWaits) {
    if (pattern.is_in(stack)) return wait;
  }
  return std::nullopt;
}

bool is_launching(const Stack& stack) {
  return std::ranges::any_of(kLaunching, [&](const FramePattern& pattern) { return pattern.is_in(stack); });
}

}  // namespace hangtrace
