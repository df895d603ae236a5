// Which CPython is in this process, and where it keeps things.
#pragma once

#include <cstdint>
#include <optional>

namespace hangtrace::python {

// Byte offsets that hold in every supported version.
namespace at {
constexpr uintptr_t kObjectType = 8;
constexpr uintptr_t kObjectSize = 16;  // also the length of a string
constexpr uintptr_t kBytesData = 32;
constexpr uintptr_t kStringState = 32;
constexpr uintptr_t kTypeBasicSize = 32;
constexpr uintptr_t kTypeFlags = 168;
constexpr uintptr_t kThreadNext = 8;
constexpr uintptr_t kThreadInterpreter = 16;
}  // namespace at

// Byte offsets that differ between versions, for 64-bit release builds with a GIL.
struct Layout {
  int minor;
  struct {
    uint32_t interpreters;  // in the runtime
    uint32_t next;          // in an interpreter
    uint32_t threads;       // likewise
  } lists;
  struct {
    uint32_t frame;
    std::optional<uint32_t> inside_cframe;  // set where `frame` leads to a _PyCFrame first
    uint32_t pthread;
  } thread;
  struct {
    uint32_t previous;
    uint32_t code;
    uint32_t instruction;  // a 32-bit index in 3.10, later an address
    uint32_t owner;        // from 3.11
    uint32_t size;         // enough to cover the above
  } frame;
  struct {
    uint32_t file;
    uint32_t name;
    uint32_t lines;
    uint32_t first_line;
    uint32_t first_traceable;  // from 3.11
    uint32_t serial;           // from 3.12: a number that no other code object gets
    uint32_t size;             // from 3.11, the bytecode follows
  } code;
  struct {
    uint32_t ascii;  // the sizes of the headers that the characters follow
    uint32_t compact;
  } string;
  struct {
    uint32_t locals;   // in a frame
    uint32_t globals;  // likewise
  } variables;
};

struct Interpreter {
  Layout layout;
  uintptr_t runtime = 0;
  uintptr_t code_type = 0;
  uintptr_t bytes_type = 0;
  uintptr_t string_type = 0;
  uintptr_t none = 0;
  uint32_t tid_in_pthread = 0;  // where the C library keeps a thread's kernel id
  // Both only read a variable, and need no GIL.
  int (*is_initialized)() = nullptr;
  void* (*own_thread_state)() = nullptr;
};

// Nothing unless the version is known and the process's memory bears its layout out. Asks the loader.
std::optional<Interpreter> find_interpreter() noexcept;

// What `attach` has found, or null. It lives as long as the process.
const Interpreter* attached() noexcept;

}  // namespace hangtrace::python
