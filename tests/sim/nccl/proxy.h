// Under SIM_NETWORK, the thread that passes steps between ranks before an operation's data moves. A
// collective's steps go round a ring, and a send has one.
#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "tests/sim/nccl/fabric.h"
#include "tests/sim/nccl/profiler.h"

namespace hangtrace::sim::nccl {

struct Operation;

extern std::atomic<bool> network_stopped;

class Proxy {
 public:
  Proxy(const Fabric& fabric, int rank, int ranks);
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;
  ~Proxy();

  void add(const std::vector<Operation>& operations);
  [[nodiscard]] bool is_idle();

 private:
  struct Transfer {
    void* task = nullptr;
    int peer = 0;
    bool sends = false;
    bool paired = false;
    int steps = 1;
    const Transfer* source = nullptr;  // a send's later steps pass on what this has received
    bool begun = false;
    void* handle = nullptr;
    void* step = nullptr;
    enum : uint8_t { Fresh, Posted, Arrived } stage = Fresh;
    int done = 0;
  };

  void run();
  void advance(Transfer& transfer);

  const Fabric& fabric_;
  const int rank_;
  const int ranks_;
  const Profiling profiling_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Transfer> transfers_;
  bool ends_ = false;
  std::thread thread_;
};

}  // namespace hangtrace::sim::nccl
