// Reads a process's memory at addresses that may be wrong.
#pragma once

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

namespace hangtrace {

// While it lives, whatever this thread reads of "the process" in this folder is of another, which has to be a
// descendant. Otherwise it is of this one.
class Inspection {
 public:
  explicit Inspection(pid_t process) noexcept { other_ = process; }
  Inspection(const Inspection&) = delete;
  Inspection& operator=(const Inspection&) = delete;
  ~Inspection() { other_ = 0; }

  static pid_t process() noexcept { return other_ != 0 ? other_ : getpid(); }
  static std::string folder() { return other_ != 0 ? "/proc/" + std::to_string(other_) : "/proc/self"; }

 private:
  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local pid_t other_ = 0;
};

// Fails where a plain read would crash. Costs a system call.
inline bool read_memory(uintptr_t address, void* to, size_t size) noexcept {
  const iovec local{to, size};
  const iovec remote{reinterpret_cast<void*>(address), size};
  return process_vm_readv(Inspection::process(), &local, 1, &remote, 1, 0) == static_cast<ssize_t>(size);
}

template <class T>
std::optional<T> read_value(uintptr_t address) noexcept {
  T value;
  if (!read_memory(address, &value, sizeof value)) return std::nullopt;
  return value;
}

// A C string, as far as it can be read and fits. It stays within a page at a time, since the next may be
// absent.
inline std::string read_text(uintptr_t address, size_t limit) {
  constexpr size_t kSmallestPage = 4096;
  std::string text(address != 0 ? limit : 0, '\0');
  for (size_t done = 0, size = 0; done < text.size(); done += size) {
    size = std::min(limit - done, kSmallestPage - (address + done) % kSmallestPage);
    if (!read_memory(address + done, &text[done], size)) break;
  }
  return text.substr(0, text.find('\0'));
}

}  // namespace hangtrace
