// In a block, an operation is a mask of the members that differ from the one before, and their differences.
// The mask is itself given by the bits in which it differs.
#include "dump/format/operation_list.h"

#include <array>
#include <bit>
#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>

#include "dump/format/schema.h"

namespace hangtrace {
namespace {

using Members = std::array<uint64_t, 32>;  // by their order in the schema; a mask has a bit for each

template <class T>
[[gnu::always_inline]] inline void each_number(T& value, auto&& visit) {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_class_v<Plain> && !std::is_same_v<Plain, Duration>) {
    wire::Schema<Plain>::fields(value,
                                [&](uint32_t /*number*/, auto& member) { each_number(member, visit); });
  } else {
    visit(value);
  }
}

template <class T>
uint64_t as_member(T value) {
  return static_cast<uint64_t>(value);
}
uint64_t as_member(Duration value) { return static_cast<uint64_t>(value.count()); }

[[gnu::flatten]] std::string pack_block(std::span<const Operation> operations) {
  std::string bytes;
  Members before{};
  uint32_t last_mask = 0;
  std::array<char, sizeof(Members) / sizeof(uint64_t) * protozero::max_varint_length> differences{};
  for (const Operation& operation : operations) {
    uint32_t mask = 0;
    size_t index = 0;
    size_t size = 0;
    each_number(operation, [&](auto value) {
      const uint64_t difference = as_member(value) - std::exchange(before.at(index), as_member(value));
      if (difference != 0) {
        mask |= 1U << index;
        size += static_cast<size_t>(protozero::add_varint_to_buffer(
            differences.data() + size, protozero::encode_zigzag64(static_cast<int64_t>(difference))));
      }
      ++index;
    });
    protozero::add_varint_to_buffer(&bytes, mask ^ std::exchange(last_mask, mask));
    bytes.append(differences.data(), size);
  }
  bytes.shrink_to_fit();
  return bytes;
}

[[gnu::flatten]] void unpack_block(std::string_view bytes, std::span<Operation> operations) {
  const char* next = bytes.data();
  const auto take = [&] { return protozero::decode_varint(&next, bytes.data() + bytes.size()); };
  Members members{};
  uint64_t changing = 0;
  for (Operation& operation : operations) {
    changing ^= take();
    for (uint64_t mask = changing; mask != 0; mask &= mask - 1)
      members[static_cast<size_t>(std::countr_zero(mask))] +=
          static_cast<uint64_t>(protozero::decode_zigzag64(take()));
    size_t index = 0;
    each_number(operation, [&]<class T>(T& value) { value = static_cast<T>(members[index++]); });
  }
}

}  // namespace

Operation OperationList::Cursor::at(size_t index) {
  const size_t block = index / kBlock;
  if (block >= list_->blocks_.size()) return list_->tail_.at(index - list_->blocks_.size() * kBlock);
  if (block != block_) {
    operations_.resize(kBlock);
    unpack_block(*list_->blocks_[block], operations_);
    block_ = block;
  }
  return operations_[index % kBlock];
}

OperationList::OperationList(std::span<const Operation> operations) {
  for (const Operation& operation : operations) push_back(operation);
}

std::vector<Operation> OperationList::unpacked() const {
  std::vector<Operation> operations;
  operations.reserve(size());
  std::ranges::copy(*this, std::back_inserter(operations));
  return operations;
}

Operation& OperationList::emplace_back() {
  if (tail_.size() == kBlock) {
    blocks_.push_back(std::make_shared<const std::string>(pack_block(tail_)));
    tail_.clear();
  }
  return tail_.emplace_back();
}

// The operation may be the list's own last.
void OperationList::push_back(const Operation& operation) { emplace_back() = Operation(operation); }

}  // namespace hangtrace
