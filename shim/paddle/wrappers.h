// The wrappers of a plugin's collectives.
#pragma once

#include <utility>

#include "shim/paddle/table.h"

namespace hangtrace::paddle {

// Returns what the entry was. Paddle has other ways for one that is null, so that stays null.
template <class Function>
void* replace(void*& entry, Function* wrapper) noexcept {
  return entry != nullptr ? std::exchange(entry, reinterpret_cast<void*>(wrapper)) : nullptr;
}

// Takes the entry of the first row. For one table only.
void wrap_calls(void** calls, const CallSource& source) noexcept;

}  // namespace hangtrace::paddle
