// Follows a Python thread's frames and puts names to them. Any address may be stale or wrong: whatever takes
// an Interpreter here reads through `read_memory` alone, within bounds.
#pragma once

#include <cstring>
#include <unordered_map>
#include <vector>

#include "dump/format/snapshot.h"
#include "shim/stacks/python_interpreter.h"

namespace hangtrace::python {

constexpr size_t kMaxDepth = 128;
constexpr size_t kMaxLinks = 4 * kMaxDepth;  // the interpreter puts frames of its own between the job's

// What a frame is executing.
struct Position {
  uintptr_t code;
  uintptr_t instruction;  // as the frame has it
  bool in_generator;
};

// A plain read, of a copy or of memory that is known to be there.
template <class T>
T load(const void* base, uintptr_t offset) noexcept {
  T value;
  std::memcpy(&value, static_cast<const char*>(base) + offset, sizeof value);
  return value;
}

// False for a frame that only marks an entry from C, and has no code of the job's.
inline bool decode_frame(const Layout& layout, const void* frame, Position& position) noexcept {
  constexpr uint8_t kGenerator = 1;
  constexpr uint8_t kFirstInternalOwner = 3;
  constexpr uintptr_t kReferenceTag = 1;
  const uintptr_t code = load<uintptr_t>(frame, layout.frame.code) & ~kReferenceTag;
  if (layout.minor == 10) {
    position = {code, load<uint32_t>(frame, layout.frame.instruction), false};
    return true;
  }
  const auto owner = load<uint8_t>(frame, layout.frame.owner);
  position = {code, load<uintptr_t>(frame, layout.frame.instruction), owner == kGenerator};
  return owner < kFirstInternalOwner;
}

struct Chain {
  std::vector<Position> positions;  // innermost first, at most kMaxDepth
  std::vector<uintptr_t> frames;    // the address of each
  bool intact = false;              // it reached the outermost frame or the limit
};

Chain read_chain(const Interpreter& python, uintptr_t thread_state);

// Every thread's states, with its kernel id. The newest interpreter's come first.
std::vector<std::pair<uint32_t, uintptr_t>> list_threads(const Interpreter& python);

// Of a long string it keeps the end, where a path has its file name.
std::optional<std::string> read_string(const Interpreter& python, uintptr_t address);

// The exception that a thread is handling, or 0. `word_at` gives the word at an address, or 0.
template <class Read>
uintptr_t handled_exception(const Interpreter& python, uintptr_t thread_state, Read word_at) {
  constexpr uintptr_t kBeforePthread = 32;
  const bool has_three_parts = python.layout.minor == 10;
  // Each generator that is running has an entry of its own.
  uintptr_t entry = word_at(thread_state + python.layout.thread.pthread - kBeforePthread);
  for (size_t depth = 0; entry != 0 && depth < kMaxDepth; ++depth) {
    const uintptr_t value = word_at(entry + (has_three_parts ? 8 : 0));
    if (value != 0 && value != python.none) return value;
    entry = word_at(entry + (has_three_parts ? 24 : 8));
  }
  return 0;
}

// Reads each code object once, so it must not be kept for longer than one look at the threads.
class Namer {
 public:
  explicit Namer(const Interpreter& python) : python_(python) {}

  // Nothing if the frame has not started, or if this is no position in a code object.
  std::optional<Frame> name(const Position& position);

 private:
  struct Code {
    std::string file;
    std::string function;
    std::vector<uint8_t> lines;
    int32_t first_line = 0;
    int32_t first_traceable = 0;
    int64_t length = 0;  // in instructions
  };

  std::optional<Code> read_code(uintptr_t address) const;

  const Interpreter& python_;
  std::unordered_map<uintptr_t, std::optional<Code>> codes_;
};

// Where a string's characters are, given its header.
struct Characters {
  uint32_t width;   // 1, 2 or 4 bytes in a real string
  uint32_t offset;  // from the start of the object
  bool compact;     // otherwise `offset` holds a pointer to them
};

inline Characters characters_of(const Layout& layout, const void* string) noexcept {
  const auto state = load<uint8_t>(string, at::kStringState);
  const bool compact = (state & 0x20) != 0;
  const bool ascii = (state & 0x40) != 0;
  return {(state >> 2) & 7U, compact && ascii ? layout.string.ascii : layout.string.compact, compact};
}

}  // namespace hangtrace::python
