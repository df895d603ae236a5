// What a call site has besides the calling thread's own frames: the exception that it handles and, if it runs
// a backward pass, the frames of the thread that waits for that.
#pragma once

#include <span>

#include "shim/stacks/python_caller.h"

namespace hangtrace::python {

// For the thread that makes it. Both are read when they change, and afterwards only checked.
class CallerContext {
 public:
  CallerContext() noexcept;

  // Looks again. The result differs between contexts, and is 0 for one that adds nothing.
  uint64_t update(const CallerStack& stack) {
    if (stack.exception() != handled_) note_exception(stack.exception());
    return runs_backward_ ? exception_key_ + find_lender() : exception_key_;
  }

  [[nodiscard]] const Exception& exception() const noexcept { return exception_; }
  [[nodiscard]] std::span<const Frame> borrowed_frames() const noexcept {
    return borrows_ ? lenders_.front().frames : std::span<const Frame>();
  }

 private:
  // A place where a thread was seen to wait, and the words in its frames that hold for as long as it is
  // there.
  struct Lender {
    std::vector<Frame> frames;
    uint64_t key = 0;
    std::vector<std::pair<uintptr_t, uint64_t>> lasting;  // in memory that is never freed
    std::vector<std::pair<uintptr_t, uint64_t>> fleeting;

    [[nodiscard]] bool is_there() const noexcept;
  };

  void note_exception(uintptr_t address);
  uint64_t find_lender();
  static std::optional<Lender> look_for_lender(const Interpreter& python);

  uintptr_t handled_ = 0;
  uint64_t exception_key_ = 0;
  bool runs_backward_ = false;
  bool borrows_ = false;
  uint32_t calls_to_skip_ = 0;
  Exception exception_;
  std::vector<Lender> lenders_;  // the last to be used first
};

}  // namespace hangtrace::python
