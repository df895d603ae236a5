#include "tests/sim/nccl/proxy.h"

#include <unistd.h>

#include <set>

#include "tests/sim/controls.h"
#include "tests/sim/environment.h"
#include "tests/sim/nccl/operation.h"

namespace hangtrace::sim::nccl {
namespace {

std::atomic<uint64_t> cut_senders = 0;
std::atomic<SimProxy> proxy_fate = SimProxy::Runs;

}  // namespace

std::atomic<bool> network_stopped = false;

Proxy::Proxy(const Fabric& fabric, int rank, int ranks)
    : fabric_(fabric),
      rank_(rank),
      ranks_(ranks),
      profiling_(fabric.identity(), number_setting("SIM_NETWORK") != 0 ? ranks : 1, ranks, rank) {
  if (number_setting("SIM_NETWORK") != 0 && ranks > 1) thread_ = std::thread([this] { run(); });
}

Proxy::~Proxy() {
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    ends_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Proxy::add(const std::vector<Operation>& operations) {
  if (!thread_.joinable()) return;
  const std::scoped_lock lock(mutex_);
  void* group = profiling_.start({kGroupEvent});
  for (const Operation& operation : operations) {
    void* task = group != nullptr ? profiling_.start({operation.collective() ? kCollEvent : kP2pEvent, group})
                                  : nullptr;
    if (operation.collective()) {
      transfers_.push_back({task, (rank_ + ranks_ - 1) % ranks_, false, false, 2 * (ranks_ - 1)});
      transfers_.push_back({task, (rank_ + 1) % ranks_, true, false, 2 * (ranks_ - 1), &transfers_.back()});
    } else if (operation.peer != rank_) {
      transfers_.push_back({task, operation.peer, operation.kind == Kind::kSend, true});
    }
    profiling_.stop(task);
  }
  profiling_.stop(group);
  if (proxy_fate != SimProxy::Stops) changed_.notify_all();
}

bool Proxy::is_idle() {
  const std::scoped_lock lock(mutex_);
  return transfers_.empty();
}

void Proxy::advance(Transfer& transfer) {
  Pipe::Wire& wire =
      (transfer.sends ? fabric_.pipe(rank_, transfer.peer) : fabric_.pipe(transfer.peer, rank_))
          .wires.at(transfer.paired);
  if (transfer.stage == Transfer::Fresh) {
    transfer.step = profiling_.start({kProxyStepEvent, transfer.handle});
    profiling_.record(transfer.step, transfer.sends ? kSendGpuWait : kRecvWait);
    transfer.stage = Transfer::Posted;
  }
  if (transfer.sends) {
    if (network_stopped || (transfer.source != nullptr && transfer.source->done < transfer.done)) return;
    // As on InfiniBand, where the first try may be declined.
    for (const EventState state : {kSendPeerWait, kSendPeerWait, kSendWait})
      profiling_.record(transfer.step, state);
    ++wire.sent;
  } else {
    if (transfer.stage == Transfer::Posted) {
      if (wire.received == wire.sent || (cut_senders >> transfer.peer & 1) != 0) return;
      ++wire.received;
      for (const EventState state : {kRecvFlushWait, kRecvGpuWait}) profiling_.record(transfer.step, state);
      transfer.stage = Transfer::Arrived;
    }
    if (network_stopped) return;
  }
  profiling_.stop(transfer.step);
  transfer.stage = Transfer::Fresh;
  if (++transfer.done == transfer.steps) profiling_.stop(transfer.handle);
}

void Proxy::run() {
  for (std::unique_lock lock(mutex_); !ends_; lock.lock()) {
    changed_.wait(lock, [&] { return ends_ || (!transfers_.empty() && proxy_fate != SimProxy::Stops); });
    std::set<std::tuple<int, bool, bool>> busy;
    for (Transfer& transfer : transfers_) {
      if (!std::exchange(transfer.begun, true)) {
        EventDescription event{kProxyOpEvent, transfer.task};
        event.operation = {getpid(), 0, transfer.peer, transfer.steps, 0, transfer.sends};
        transfer.handle = profiling_.start(event);
        profiling_.record(transfer.handle, kInProgress);
        // CollNet's operations are with one more peer than there are ranks, and are never stopped.
        event.operation = {getpid(), 0, ranks_, 1, 0, 0};
        if (number_setting("SIM_COLLNET") != 0) static_cast<void>(profiling_.start(event));
      }
      if (proxy_fate == SimProxy::Exits) return;
      if (transfer.done < transfer.steps &&
          busy.emplace(transfer.peer, transfer.sends, transfer.paired).second)
        advance(transfer);
    }
    if (busy.empty()) transfers_.clear();
    lock.unlock();
    if (busy.empty()) fabric_.ring();
    usleep(500);
  }
}

extern "C" void sim_stop_network(bool stopped) { network_stopped = stopped; }

extern "C" void sim_cut_link(int sender) { cut_senders |= uint64_t{1} << sender; }

extern "C" void sim_set_proxy(SimProxy fate) { proxy_fate = fate; }

}  // namespace hangtrace::sim::nccl
