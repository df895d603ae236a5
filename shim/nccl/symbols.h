// Finds the real NCCL behind the wrappers. Safe from any thread; a search waits for the loader's lock.
#pragma once

#include <atomic>
#include <optional>

#include "shim/base/loaded.h"
#include "shim/nccl/table.h"

namespace hangtrace::nccl {

enum class Symbol : uint8_t {
#define HANGTRACE_ENUMERATOR(name, ...) name,
  HANGTRACE_CALLS(HANGTRACE_ENUMERATOR)
#undef HANGTRACE_ENUMERATOR
      Count
};
constexpr size_t kSymbols = static_cast<size_t>(Symbol::Count);

// A linked caller goes on to the next definition, which may be another interposer. One that asked dlsym goes
// where dlsym said. So each symbol has two wrappers.
enum class Route : uint8_t { Linked, LookedUp };

extern std::atomic<void*> real_functions[2][kSymbols];

inline std::atomic<void*>& real_function(Route route, Symbol symbol) noexcept {
  return real_functions[static_cast<size_t>(route)][static_cast<size_t>(symbol)];
}

void* wrapper_of(Route route, Symbol symbol) noexcept;
std::optional<Symbol> symbol_named(const char* name) noexcept;
const char* name_of(Symbol symbol) noexcept;

// Whether `function` belongs to the NCCL that is traced, which is the first that is asked about. Warns once
// of a second.
bool may_trace(void* function) noexcept;

// Empty and null if no NCCL has been found, or it lacks that.
std::string_view traced_soname() noexcept;
void* find_in_traced_copy(const char* name) noexcept;

}  // namespace hangtrace::nccl
