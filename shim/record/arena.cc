#include "shim/record/arena.h"

#include <algorithm>

#include "shim/stacks/modules.h"

namespace hangtrace {

uint32_t Arena::add(const void* bytes, size_t size) {
  const uint64_t key = hash_bytes(bytes, size);
  if (const auto found = stored_.find(key); found != stored_.end()) return found->second;
  full_ = full_ || used_ + size > live::kArenaBytes;
  if (full_) view_.note(Limit::CallSites);
  if (full_ || size == 0) return 0;
  const auto offset = static_cast<uint32_t>(used_);
  std::memcpy(view_.tables().arena + offset, bytes, size);
  used_ = (used_ + size + 7) & ~size_t{7};
  return stored_[key] = offset;
}

uint32_t Arena::add_text(std::string_view text) {
  const std::string terminated(text);
  return add(terminated.c_str(), terminated.size() + 1);
}

uint32_t Arena::add_native(std::span<const uint64_t> addresses) {
  for (const uint64_t address : addresses) {
    const auto holds = [&](const auto& range) { return address > range.first && address <= range.second; };
    if (std::ranges::none_of(modules_, holds)) add_module_of(address - 1);
  }
  return add(addresses.data(), addresses.size_bytes());
}

void Arena::add_module_of(uint64_t address) {
  const std::optional<LoadedModule> module = find_loaded_module(address);
  if (!module) return;
  modules_.emplace_back(module->begin, module->end);
  const live::ModuleRecord record{module->begin,
                                  module->end,
                                  module->bias,
                                  add_text(module->path),
                                  add_text(module->build_id),
                                  static_cast<uint32_t>(view_.header().modules.get()),
                                  0};
  if (const uint32_t offset = add(&record, sizeof record)) view_.header().modules.set(offset);
}

}  // namespace hangtrace
