// Recovers a frame pointer from a function's code. The kernel tells only a sleeping thread's stack pointer
// and program counter, and the unwind tables of code that keeps a frame pointer start from that register.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace hangtrace::x86 {

// How far rbp lies above rsp at the instruction that holds byte `offset` of the function. Empty unless all
// paths there agree, which they do not after alloca or a realigned stack.
std::optional<uint64_t> frame_pointer_distance(std::span<const uint8_t> function, size_t offset);

// Whether the last bytes of `code` are a call, as those before a return address are.
bool ends_with_call(std::span<const uint8_t> code) noexcept;

}  // namespace hangtrace::x86
