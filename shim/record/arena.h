// Writes strings, modules and stacks into the live file's arena.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "dump/live/layout.h"

namespace hangtrace {

// Not thread-safe. Everything returns an offset, or 0 once the arena is full.
class Arena {
 public:
  explicit Arena(live::View view) : view_(view) { view.header().has_births.set(1); }

  // Equal bytes are stored once.
  uint32_t add(const void* bytes, size_t size);
  uint32_t add_text(std::string_view text);
  // Also records the modules that the addresses lie in.
  uint32_t add_native(std::span<const uint64_t> addresses);
  [[nodiscard]] bool full() const noexcept { return full_; }

 private:
  void add_module_of(uint64_t address);

  live::View view_;
  size_t used_ = live::kBirthsOffset + live::kCommunicators * sizeof(live::BirthRecord);
  bool full_ = false;
  std::unordered_map<uint64_t, uint32_t> stored_;
  std::vector<std::pair<uint64_t, uint64_t>> modules_;
};

}  // namespace hangtrace
