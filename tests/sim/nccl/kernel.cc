// How operations meet their peers. Each step does what it can without waiting.
#include <deque>
#include <map>
#include <utility>

#include "tests/sim/environment.h"
#include "tests/sim/nccl/operation.h"

namespace hangtrace::sim::nccl {
namespace {

// Operations that run one after another.
struct Channel {
  std::deque<const Operation*> waiting;
  bool first_is_posted = false;
};

bool sizes_fit(size_t one, size_t other) { return one == other || number_setting("SIM_IGNORE_SIZES") != 0; }

// Ranks that differ in kind or bytes wait for ever; no other difference is noticed.
bool all_agree(const Communicator& comm, const Message& own, uint64_t round) {
  for (int rank = 0; rank < comm.ranks; ++rank) {
    const Message& other = comm.fabric->board(Topic::kCollective, rank).message(round);
    if (other.kind != own.kind || !sizes_fit(other.bytes, own.bytes)) return false;
  }
  return true;
}

bool step_collective(const Communicator& comm, const Operation& operation, bool& posted) {
  Board& board = comm.fabric->board(Topic::kCollective, comm.rank);
  if (!std::exchange(posted, true)) {
    pack(comm, operation, board.message(board.posted + 1));
    ++board.posted;
    comm.fabric->ring();
  }
  const uint64_t round = board.posted;
  if (!comm.fabric->all_posted(Topic::kCollective, round)) return false;
  if (!all_agree(comm, board.message(round), round)) return false;
  unpack(comm, operation, round);
  return true;
}

bool step_send(const Communicator& comm, const Operation& operation, bool& posted) {
  Pipe& pipe = comm.fabric->pipe(comm.rank, operation.peer);
  if (pipe.received != pipe.sent) return false;
  if (std::exchange(posted, true)) return true;
  pack(comm, operation, pipe.message);
  ++pipe.sent;
  comm.fabric->ring();
  return operation.bytes() <= kPayloadBytes && number_setting("SIM_EAGER_SENDS") != 0;
}

bool step_receive(const Communicator& comm, const Operation& operation) {
  Pipe& pipe = comm.fabric->pipe(operation.peer, comm.rank);
  if (pipe.received == pipe.sent || !sizes_fit(pipe.message.bytes, operation.bytes())) return false;
  unpack(pipe.message, operation);
  ++pipe.received;
  comm.fabric->ring();
  return true;
}

// Whether the channel's first operation has finished.
bool step(const Communicator& comm, Channel& channel) {
  const Operation& operation = *channel.waiting.front();
  if (operation.collective()) return step_collective(comm, operation, channel.first_is_posted);
  if (operation.kind == Kind::kSend) return step_send(comm, operation, channel.first_is_posted);
  return step_receive(comm, operation);
}

}  // namespace

void run_kernel(const Communicator& comm, const std::vector<Operation>& operations) {
  using Route = std::pair<Kind, int>;
  constexpr Route kAllCollectives{Kind::kAllReduce, 0};
  std::map<Route, Channel> channels;
  for (const Operation& operation : operations) {
    const Route route = operation.collective() ? kAllCollectives : Route{operation.kind, operation.peer};
    channels[route].waiting.push_back(&operation);
  }
  if (!comm.aborted) comm.proxy->add(operations);
  comm.fabric->wait_until([&] {
    if (comm.aborted) return true;
    if (network_stopped || !comm.proxy->is_idle()) return false;
    bool finished = true;
    for (auto& [route, channel] : channels) {
      while (!channel.waiting.empty() && step(comm, channel)) {
        channel.waiting.pop_front();
        channel.first_is_posted = false;
      }
      finished = finished && channel.waiting.empty();
    }
    return finished;
  });
}

}  // namespace hangtrace::sim::nccl
