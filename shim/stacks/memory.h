// Reads this process's memory at addresses that may be wrong.
#pragma once

#include <sys/uio.h>
#include <unistd.h>

#include <cstdint>
#include <optional>

namespace hangtrace {

// Fails where a plain read would crash. Costs a system call.
inline bool read_memory(uintptr_t address, void* to, size_t size) noexcept {
  const iovec local{to, size};
  const iovec remote{reinterpret_cast<void*>(address), size};
  return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == static_cast<ssize_t>(size);
}

template <class T>
std::optional<T> read_value(uintptr_t address) noexcept {
  T value;
  if (!read_memory(address, &value, sizeof value)) return std::nullopt;
  return value;
}

}  // namespace hangtrace
