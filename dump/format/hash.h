// The hashes that ranks compare. Their values are part of the dump format, and the GPU computes them too.
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define HANGTRACE_HOST_DEVICE __host__ __device__
#else
#define HANGTRACE_HOST_DEVICE
#endif

namespace hangtrace {

// A bijection in which every bit of the input affects every bit of the result.
HANGTRACE_HOST_DEVICE constexpr uint64_t scramble(uint64_t value) noexcept {
  value = (value ^ (value >> 32)) * 0xd6e8feb86659fd93;
  value = (value ^ (value >> 32)) * 0xd6e8feb86659fd93;
  return value ^ (value >> 32);
}

HANGTRACE_HOST_DEVICE constexpr uint64_t combine(uint64_t seed, uint64_t value) noexcept {
  return scramble(seed * 0x9e3779b97f4a7c15 + value + 1);
}

// Of bytes that come in pieces, all but the last must be whole words.
inline uint64_t add_bytes(uint64_t hash, const void* data, size_t size) noexcept {
  const auto* bytes = static_cast<const unsigned char*>(data);
  for (; size >= 8; size -= 8, bytes += 8) {
    uint64_t word = 0;
    __builtin_memcpy(&word, bytes, 8);
    hash = combine(hash, word);
  }
  for (; size > 0; --size, ++bytes) hash = combine(hash, *bytes);
  return hash;
}

inline uint64_t hash_bytes(const void* data, size_t size) noexcept { return add_bytes(size, data, size); }

// The rolling hash of a channel's operations. Both halves are sums, so the difference between two ranks'
// digests identifies a single disagreement long after the ring has forgotten it: `plain` gives the two
// signatures, and `ordered` then gives the position.
struct Digest {
  uint64_t ordered = 0;
  uint64_t plain = 0;

  HANGTRACE_HOST_DEVICE constexpr void add(uint64_t position, uint64_t signature) noexcept {
    ordered += combine(signature, position);
    plain += signature;
  }
  friend constexpr bool operator==(const Digest&, const Digest&) = default;
};

constexpr unsigned kCheckpointLevels = 32;

// The digest at a position is kept in the slot of that position's lowest set bit. The slots then hold the
// last two multiples of every power of two, so ranks that are N operations apart share a checkpoint at
// most 2N behind the slower one.
HANGTRACE_HOST_DEVICE inline unsigned checkpoint_level(uint64_t position) noexcept {
  const uint32_t low = static_cast<uint32_t>(position) | (1U << (kCheckpointLevels - 1));
#ifdef __CUDA_ARCH__
  return __ffs(static_cast<int>(low)) - 1;
#else
  return static_cast<unsigned>(__builtin_ctz(low));
#endif
}

}  // namespace hangtrace
