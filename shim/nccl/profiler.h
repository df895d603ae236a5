// Version 4 of NCCL's interface for profiler plugins, which every release from 2.27 takes.
#pragma once

#include <cstdint>

namespace hangtrace::nccl {

constexpr const char* kProfilerSymbol = "ncclProfiler_v4";

struct ProfilerEvent {
  enum Type : uint8_t { Group = 1, Paired = 4, ProxyOperation = 8, ProxyStep = 16 };

  Type type;
  void* parent;
  int rank;
  // The rest is of a ProxyOperation.
  alignas(8) int pid;
  uint8_t channel;
  int peer;
  int steps;
  int chunk_size;
  int sends;
};

// What a step has come to wait for, or that an operation has begun on the network.
enum class StepState : int {
  SendWait = 9,
  RecvWait = 10,
  RecvFlushWait = 11,
  InProgress = 19,
  SendPeerWait = 20
};

struct Profiler {
  const char* name;
  int (*init)(void** context, int* mask, const char* name, uint64_t hash, int nodes, int size, int rank,
              void* log);
  int (*start)(void* context, void** handle, const ProfilerEvent* event);
  int (*stop)(void* handle);
  int (*change)(void* handle, StepState state, void* arguments);
  int (*finalize)(void* context);
};

// Counts the steps of the traced NCCL's links. It runs on NCCL's threads, and never fails.
extern const Profiler kLinkCounter;
// For an NCCL that no wrapper sees. It asks for no event, and warns once.
extern const Profiler kLookout;

}  // namespace hangtrace::nccl
