// The data that operations move.
#include <algorithm>
#include <cstring>

#include "tests/sim/nccl/operation.h"

namespace hangtrace::sim::nccl {
namespace {

bool input_has_a_part_per_rank(Kind kind) {
  return kind == Kind::kReduceScatter || kind == Kind::kAlltoAll || kind == Kind::kScatter;
}

size_t input_bytes(const Communicator& comm, const Operation& operation) {
  return operation.bytes() * (input_has_a_part_per_rank(operation.kind) ? comm.ranks : 1);
}

template <typename T>
T combine(ncclRedOp_t reduction, T left, T right) {
  if (reduction == ncclMax) return std::max(left, right);
  if (reduction == ncclMin) return std::min(left, right);
  if constexpr (std::is_integral_v<T>) {
    // They wrap, as on a GPU.
    const auto wide = static_cast<uint64_t>(left);
    return static_cast<T>(reduction == ncclProd ? wide * right : wide + right);
  } else {
    return reduction == ncclProd ? left * right : left + right;
  }
}

template <typename T>
void reduce_as(const Operation& operation, const std::vector<const std::byte*>& parts) {
  for (size_t index = 0; index < operation.count; ++index) {
    T total{};
    for (size_t rank = 0; rank < parts.size(); ++rank) {
      T value{};
      std::memcpy(&value, parts[rank] + index * sizeof(T), sizeof(T));
      total = rank == 0 ? value : combine(operation.reduction, total, value);
    }
    if (operation.reduction == ncclAvg) total /= static_cast<T>(parts.size());
    static_cast<T*>(operation.output)[index] = total;
  }
}

void reduce(const Operation& operation, const std::vector<const std::byte*>& parts) {
  if (operation.reduction >= ncclNumOps) return;
  if (operation.type == ncclFloat32) reduce_as<float>(operation, parts);
  if (operation.type == ncclFloat64) reduce_as<double>(operation, parts);
  if (operation.type == ncclInt32) reduce_as<int32_t>(operation, parts);
  if (operation.type == ncclInt64) reduce_as<int64_t>(operation, parts);
}

void concatenate(const Operation& operation, const std::vector<const std::byte*>& parts) {
  auto* end = static_cast<std::byte*>(operation.output);
  for (const std::byte* part : parts) end = std::copy_n(part, operation.bytes(), end);
}

}  // namespace

size_t size_of(ncclDataType_t type) {
  switch (type) {
    case ncclInt8:
    case ncclUint8:
    case ncclFloat8e4m3:
    case ncclFloat8e5m2:
      return 1;
    case ncclFloat16:
    case ncclBfloat16:
      return 2;
    case ncclInt32:
    case ncclUint32:
    case ncclFloat32:
      return 4;
    case ncclInt64:
    case ncclUint64:
    case ncclFloat64:
      return 8;
    default:
      return 0;
  }
}

void pack(const Communicator& comm, const Operation& operation, Message& message) {
  message.kind = static_cast<uint64_t>(operation.kind);
  message.bytes = operation.bytes();
  const bool from_root = operation.kind == Kind::kBroadcast || operation.kind == Kind::kScatter;
  if (operation.input == nullptr || (from_root && comm.rank != operation.peer)) return;
  const size_t bytes = input_bytes(comm, operation);
  if (bytes <= kPayloadBytes) std::memcpy(message.payload.data(), operation.input, bytes);
}

void unpack(const Communicator& comm, const Operation& operation, uint64_t round) {
  const bool to_root = operation.kind == Kind::kReduce || operation.kind == Kind::kGather;
  if (operation.output == nullptr || (to_root && comm.rank != operation.peer)) return;
  if (input_bytes(comm, operation) > kPayloadBytes) return;
  const size_t offset = input_has_a_part_per_rank(operation.kind) ? operation.bytes() * comm.rank : 0;
  std::vector<const std::byte*> parts(comm.ranks);
  for (int rank = 0; rank < comm.ranks; ++rank) {
    parts[rank] = comm.fabric->board(Topic::kCollective, rank).message(round).payload.data() + offset;
  }
  switch (operation.kind) {
    case Kind::kAllReduce:
    case Kind::kReduce:
    case Kind::kReduceScatter:
      reduce(operation, parts);
      break;
    case Kind::kBroadcast:
    case Kind::kScatter:
      concatenate(operation, {parts[operation.peer]});
      break;
    default:
      concatenate(operation, parts);
  }
}

void unpack(const Message& message, const Operation& receive) {
  if (receive.output != nullptr && message.bytes <= kPayloadBytes) {
    std::memcpy(receive.output, message.payload.data(), std::min<size_t>(message.bytes, receive.bytes()));
  }
}

}  // namespace hangtrace::sim::nccl
