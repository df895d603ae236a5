// The table of functions that a custom device's plugin fills for Paddle, as it lies in memory.
// tools/check-table compares it with the headers of real releases.
#pragma once

#include <cstddef>

#include "shim/record/request.h"

namespace hangtrace::paddle {

constexpr int kSuccess = 0;
constexpr int kWarning = 1;
constexpr int kInvalid = 3;

struct DeviceId {
  int id;
};

struct RootId {
  size_t size;
  const char* bytes;
};

// The start of CustomRuntimeParams.
struct Parameters {
  size_t size;
  void** table;  // its first word is its size in bytes
  size_t major;
  size_t minor;
  size_t patch;
  const char* device_type;
};

// Indices in the table, in all releases.
enum class Entry : uint8_t {
  finalize = 2,
  set_device = 4,
  get_device = 5,
  deinit_device = 6,
  create_event = 11,
  record_event = 12,
  query_event = 14,
};

// Releases insert entries and keep the version, so the size tells them apart.
struct Layout {
  size_t words;
  size_t calls;          // the index of the first row below
  size_t begin_capture;  // 0 if it has no graphs
};
constexpr Layout kLayouts[] = {{114, 72, 0}, {115, 73, 0}, {122, 80, 0}, {129, 82, 0}, {141, 83, 122}};
constexpr size_t kMajor = 0;
constexpr size_t kMinor = 1;

}  // namespace hangtrace::paddle

// In the table's order. A row is the entry, its parameters, its arguments, and what it asks for. The entries
// before these make an id or give a name. No rank waits in those, so they stay as they are.
// clang-format off
#define HANGTRACE_XCCL_CALLS(X)                                                                                \
  X(xccl_comm_init_rank, (size_t size, const RootId* id, size_t rank, Handle* made), (size, id, rank, made),   \
    joins(size, id, rank, made))                                                                               \
  X(xccl_destroy_comm, (Handle comm), (comm), leaves(comm))                                                    \
  X(xccl_all_reduce, (void* in, void* out, size_t n, int type, int op, Handle comm, void* stream),             \
    (in, out, n, type, op, comm, stream), moves(Call::AllReduce, n, type, op, 0, comm, stream))                \
  X(xccl_broadcast, (void* data, size_t n, int type, size_t root, Handle comm, void* stream),                  \
    (data, n, type, root, comm, stream), moves(Call::Broadcast, n, type, 0, root, comm, stream))               \
  X(xccl_reduce, (void* in, void* out, size_t n, int type, int op, size_t root, Handle comm, void* stream),    \
    (in, out, n, type, op, root, comm, stream), moves(Call::Reduce, n, type, op, root, comm, stream))          \
  X(xccl_all_gather, (void* in, void* out, size_t n, int type, Handle comm, void* stream),                     \
    (in, out, n, type, comm, stream), moves(Call::AllGather, n, type, 0, 0, comm, stream))                     \
  X(xccl_reduce_scatter, (void* in, void* out, size_t n, int type, int op, Handle comm, void* stream),         \
    (in, out, n, type, op, comm, stream), moves(Call::ReduceScatter, n, type, op, 0, comm, stream))            \
  X(xccl_group_start, (), (), Request{Request::Action::GroupStart})                                            \
  X(xccl_group_end, (), (), Request{Request::Action::GroupEnd})                                                \
  X(xccl_send, (void* data, size_t n, int type, size_t peer, Handle comm, void* stream),                       \
    (data, n, type, peer, comm, stream), moves(Call::Send, n, type, 0, peer, comm, stream))                    \
  X(xccl_recv, (void* data, size_t n, int type, size_t peer, Handle comm, void* stream),                       \
    (data, n, type, peer, comm, stream), moves(Call::Recv, n, type, 0, peer, comm, stream))                    \
  X(xccl_all_to_all, (void* in, void* sent, void* types, void* out, void* received, void* out_types,           \
                      size_t rank, size_t size, Handle comm, void* stream),                                    \
    (in, sent, types, out, received, out_types, rank, size, comm, stream),                                     \
    moves(Call::AlltoAllv, 0, 0, 0, 0, comm, stream))
// clang-format on
