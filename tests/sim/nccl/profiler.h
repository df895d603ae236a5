// The profiler plugin, found and called as NCCL 2.27 and 2.28 do for one with interface version 4.
#pragma once

#include <cstdint>

namespace hangtrace::sim::nccl {

enum EventType : uint8_t {
  kGroupEvent = 1,
  kCollEvent = 2,
  kP2pEvent = 4,
  kProxyOpEvent = 8,
  kProxyStepEvent = 16
};
enum EventState : int {
  kSendGpuWait = 8,
  kSendWait = 9,
  kRecvWait = 10,
  kRecvFlushWait = 11,
  kRecvGpuWait = 12,
  kInProgress = 19,
  kSendPeerWait = 20
};

struct EventDescription {
  uint8_t type;
  void* parent;
  int rank;
  union {
    uint64_t others[9];
    struct {
      int pid;
      uint8_t channel;
      int peer, steps, chunk_size, sends;
    } operation;
  };
};

struct ProfilerPlugin {
  const char* name;
  int (*init)(void** context, int* mask, const char* name, uint64_t hash, int nodes, int ranks, int rank,
              void* log);
  int (*start)(void* context, void** handle, EventDescription* event);
  int (*stop)(void* handle);
  int (*record)(void* handle, EventState state, void* arguments);
  int (*finalize)(void* context);
};

// One communicator's use of it. Each call does nothing unless there is a plugin that wants the event.
class Profiling {
 public:
  Profiling(uint64_t hash, int nodes, int ranks, int rank);
  Profiling(const Profiling&) = delete;
  Profiling& operator=(const Profiling&) = delete;
  ~Profiling();

  [[nodiscard]] void* start(EventDescription event) const;
  void record(void* handle, EventState state) const;
  void stop(void* handle) const;

 private:
  const ProfilerPlugin* plugin_;
  void* context_ = nullptr;
  int rank_;
};

}  // namespace hangtrace::sim::nccl
