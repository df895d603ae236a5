// The calling thread's own Python frames, fast enough for every call.
#pragma once

#include <array>

#include "shim/stacks/python_frames.h"

namespace hangtrace::python {

// A thread's frames stand still while it is in C, with the GIL or without, so they are read directly. That
// starts only after safe reads of a real stack have confirmed the layout. From then on, all but `frames`
// takes no lock, allocation or system call.
class CallerStack {
 public:
  // Empty outside Python, before `attach`, and once the interpreter has begun to shut down.
  CallerStack() noexcept;

  [[nodiscard]] size_t size() const noexcept { return size_; }

  // Differs between stacks, and between instructions of one function.
  [[nodiscard]] uint64_t key() const noexcept { return key_; }

  // The address of the one that the thread is handling, or 0.
  [[nodiscard]] uintptr_t exception() const noexcept { return exception_; }

  // Before 3.12 nothing numbers code objects. One that is freed may be followed by another with all its
  // parts at the same addresses, and only `contents` tells those apart.
  [[nodiscard]] bool key_is_unique() const noexcept { return python_->layout.code.serial != 0; }

  // A hash of the file name, function name and line table of a frame, counted from the innermost.
  [[nodiscard]] uint64_t contents(size_t index) const noexcept;

  // One entry for each frame; empty for those that have not started.
  [[nodiscard]] std::vector<std::optional<Frame>> frames() const;

 private:
  void walk(const void* frame) noexcept;

  const Interpreter* python_;
  size_t size_ = 0;
  uint64_t key_ = 0;
  uintptr_t exception_ = 0;
  std::array<Position, kMaxDepth> positions_;  // left unset beyond size_: clearing costs as much as the walk
};

}  // namespace hangtrace::python
