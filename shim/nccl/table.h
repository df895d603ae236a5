// Every call that is wrapped. A row is the symbol, its parameters, its arguments, and what it asks for.
// Handles, streams and enumerations appear as the pointers and integers that they are in the ABI, so that one
// build serves every version of NCCL. tools/check-table compares the rows, and ignored.txt, with real
// releases.
#pragma once

#include "shim/nccl/source.h"

#define HANGTRACE_UNPACK(...) __VA_ARGS__

// clang-format off

// A collective also has a form that ends in a configuration.
#define HANGTRACE_COLLECTIVE(X, name, parameters, arguments, count, reduction, root)                          \
  X(nccl##name, (HANGTRACE_UNPACK parameters, Handle comm, void* stream), (HANGTRACE_UNPACK arguments, comm, stream), \
    ask::moves(Call::name, count, type, reduction, root, comm, stream))                                       \
  X(nccl##name##Config, (HANGTRACE_UNPACK parameters, Handle comm, void* stream, const void* config),         \
    (HANGTRACE_UNPACK arguments, comm, stream, config),                                                       \
    ask::moves(Call::name, count, type, reduction, root, comm, stream))

// Its counts differ by rank and by peer, so only the call itself is compared.
#define HANGTRACE_UNEVEN(X, name)                                                                             \
  X(name, (const void* in, const size_t* sent, const size_t* from, void* out, const size_t* received,         \
           const size_t* to, int type, Handle comm, void* stream),                                            \
    (in, sent, from, out, received, to, type, comm, stream),                                                  \
    ask::moves(Call::AlltoAllv, 0, kUnrecorded, 0, 0, comm, stream))

#define HANGTRACE_RCCL_CALLS(X)                                                                               \
  X(ncclAllToAll, (const void* in, void* out, size_t n, int type, Handle comm, void* stream),                 \
    (in, out, n, type, comm, stream), ask::moves(Call::AlltoAll, n, type, 0, 0, comm, stream))                \
  HANGTRACE_UNEVEN(X, ncclAllToAllv)                                                                          \
  HANGTRACE_UNEVEN(X, ncclAlltoAllv)                                                                          \
  X(ncclAllReduceWithBias,                                                                                    \
    (const void* in, void* out, size_t n, int type, int op, Handle comm, void* stream, const void* bias),     \
    (in, out, n, type, op, comm, stream, bias), ask::moves(Call::AllReduce, n, type, op, 0, comm, stream))

#define HANGTRACE_CALLS(X)                                                                                    \
  HANGTRACE_COLLECTIVE(X, AllReduce, (const void* in, void* out, size_t n, int type, int op),                 \
                       (in, out, n, type, op), n, op, 0)                                                      \
  HANGTRACE_COLLECTIVE(X, ReduceScatter, (const void* in, void* out, size_t n, int type, int op),             \
                       (in, out, n, type, op), n, op, 0)                                                      \
  HANGTRACE_COLLECTIVE(X, Reduce, (const void* in, void* out, size_t n, int type, int op, int root),          \
                       (in, out, n, type, op, root), n, op, root)                                             \
  HANGTRACE_COLLECTIVE(X, Broadcast, (const void* in, void* out, size_t n, int type, int root),               \
                       (in, out, n, type, root), n, 0, root)                                                  \
  HANGTRACE_COLLECTIVE(X, Gather, (const void* in, void* out, size_t n, int type, int root),                  \
                       (in, out, n, type, root), n, 0, root)                                                  \
  HANGTRACE_COLLECTIVE(X, Scatter, (const void* in, void* out, size_t n, int type, int root),                 \
                       (in, out, n, type, root), n, 0, root)                                                  \
  HANGTRACE_COLLECTIVE(X, AllGather, (const void* in, void* out, size_t n, int type),                         \
                       (in, out, n, type), n, 0, 0)                                                           \
  HANGTRACE_COLLECTIVE(X, AlltoAll, (const void* in, void* out, size_t n, int type),                          \
                       (in, out, n, type), n, 0, 0)                                                           \
  X(ncclBcast, (void* data, size_t n, int type, int root, Handle comm, void* stream),                         \
    (data, n, type, root, comm, stream), ask::moves(Call::Broadcast, n, type, 0, root, comm, stream))         \
  X(ncclSend, (const void* data, size_t n, int type, int peer, Handle comm, void* stream),                    \
    (data, n, type, peer, comm, stream), ask::moves(Call::Send, n, type, 0, peer, comm, stream))              \
  X(ncclRecv, (void* data, size_t n, int type, int peer, Handle comm, void* stream),                          \
    (data, n, type, peer, comm, stream), ask::moves(Call::Recv, n, type, 0, peer, comm, stream))              \
  X(ncclPutSignal, (const void* data, size_t n, int type, int peer, void* window, size_t offset, int signal,  \
                    int context, unsigned flags, Handle comm, void* stream),                                  \
    (data, n, type, peer, window, offset, signal, context, flags, comm, stream),                              \
    ask::moves(Call::PutSignal, n, type, 0, peer, comm, stream))                                              \
  X(ncclSignal, (int peer, int signal, int context, unsigned flags, Handle comm, void* stream),               \
    (peer, signal, context, flags, comm, stream), ask::moves(Call::Signal, 0, 0, 0, peer, comm, stream))      \
  X(ncclWaitSignal, (int n, void* signals, Handle comm, void* stream), (n, signals, comm, stream),            \
    ask::moves(Call::WaitSignal, 0, 0, 0, 0, comm, stream))                                                   \
  HANGTRACE_RCCL_CALLS(X)                                                                                     \
  X(ncclGroupStart, (), (), Request{Request::Action::GroupStart})                                             \
  X(ncclGroupEnd, (), (), Request{Request::Action::GroupEnd})                                                 \
  X(ncclGroupSimulateEnd, (void* info), (info), Request{Request::Action::GroupDiscard})                       \
  X(ncclCommInitRank, (Handle* made, int size, UniqueId id, int rank), (made, size, id, rank),                \
    ask::joins(Call::CommInitRank, nullptr, made, size, rank, &id))                                           \
  X(ncclCommInitRankConfig, (Handle* made, int size, UniqueId id, int rank, void* config),                    \
    (made, size, id, rank, config),                                                                           \
    ask::with_config(ask::joins(Call::CommInitRank, nullptr, made, size, rank, &id), config))                 \
  X(ncclCommInitRankScalable, (Handle* made, int size, int rank, int n, UniqueId* ids, void* config),         \
    (made, size, rank, n, ids, config),                                                                       \
    ask::with_config(ask::joins(Call::CommInitRankScalable, nullptr, made, size, rank, n > 0 ? ids : nullptr),\
                     config))                                                                                 \
  X(ncclCommInitAll, (Handle* made, int size, const int* devices), (made, size, devices),                     \
    ask::joins_all(made, size, devices))                                                                      \
  X(ncclCommSplit, (Handle comm, int color, int key, Handle* made, void* config),                             \
    (comm, color, key, made, config), ask::with_config(ask::splits(comm, color, made), config))               \
  X(ncclCommShrink, (Handle comm, int* excluded, int n, Handle* made, void* config, int flags),               \
    (comm, excluded, n, made, config, flags),                                                                 \
    ask::with_config(ask::shrinks(comm, excluded, n, made, flags), config))                                   \
  X(ncclCommGrow, (Handle comm, int size, const UniqueId* id, int rank, Handle* made, void* config),          \
    (comm, size, id, rank, made, config),                                                                     \
    ask::with_config(ask::joins(Call::CommGrow, comm, made, size, rank, id), config))                         \
  X(ncclCommWindowRegister, (Handle comm, void* data, size_t size, void** window, int flags),                 \
    (comm, data, size, window, flags), ask::waits(Call::CommWindowRegister, comm))                            \
  X(ncclDevCommCreate, (Handle comm, const void* needs, void* made), (comm, needs, made),                     \
    ask::waits(Call::DevCommCreate, comm))                                                                    \
  X(ncclCommSuspend, (Handle comm, int flags), (comm, flags), ask::waits(Call::CommSuspend, comm))            \
  X(ncclCommResume, (Handle comm), (comm), ask::waits(Call::CommResume, comm))                                \
  X(ncclCommFinalize, (Handle comm), (comm), ask::waits(Call::CommFinalize, comm))                            \
  X(ncclCommDestroy, (Handle comm), (comm), ask::waits(Call::CommDestroy, comm))                              \
  X(ncclCommAbort, (Handle comm), (comm), ask::waits(Call::CommAbort, comm))                                  \
  X(ncclCommRevoke, (Handle comm, int flags), (comm, flags), ask::waits(Call::CommRevoke, comm))              \
  X(ncclCommGetAsyncError, (Handle comm, int* answer), (comm, answer), ask::polls(comm, answer))

// clang-format on
