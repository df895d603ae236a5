// Walks the stack of another thread of this process without touching the thread.
#pragma once

#include <array>
#include <optional>
#include <unordered_map>
#include <vector>

#include "shim/stacks/images.h"
#include "shim/stacks/unwind_library.h"

namespace hangtrace {

// What is known of a thread at one instant. None of it has to be true.
struct ThreadContext {
  uint64_t pc = 0;
  uint64_t sp = 0;
  std::array<std::optional<uint64_t>, 16> registers;  // as DWARF numbers them on x86-64
  // A copy of the stack from `sp` upwards, for a thread that has run on since.
  std::optional<std::vector<uint8_t>> stack;
};

struct Backtrace {
  std::vector<uint64_t> addresses;  // the program counter, then an address inside each call
  bool whole = false;               // it ends at the thread's first function or at the limit
  uint64_t stray = 0;               // the address that it stopped at, if no image has code there
};

// Keeps what it reads of the modules, so it is for one round of stacks.
class Unwinder {
 public:
  static constexpr size_t kMaxFrames = 64;

  // Without a library, and on processors other than x86-64, a backtrace has the top frame alone.
  Unwinder(const UnwindLibrary* library, const Images& images);
  Unwinder(const Unwinder&) = delete;
  Unwinder& operator=(const Unwinder&) = delete;
  ~Unwinder();

  // Stops where the unwind tables and the code do not say how to go on. It never guesses.
  Backtrace unwind(const ThreadContext& context);

 private:
  static constexpr size_t kPageSize = 4096;
  using Pages = std::unordered_map<uint64_t, std::vector<uint8_t>>;

  int find_function(uint64_t address, unw_proc_info_t* info, int need_unwind_info);
  std::optional<uint64_t> read_word(uint64_t address);
  std::optional<uint64_t> read_register(int number);
  std::optional<uint64_t> recover_frame_pointer();

  const UnwindLibrary* library_;
  const Images& images_;
  unw_addr_space_t space_ = nullptr;
  Pages module_pages_;
  std::unordered_map<uint64_t, std::optional<uint64_t>> frame_pointer_distances_;

  // The thread being unwound, and the frame being left.
  const ThreadContext* context_ = nullptr;
  Pages stack_pages_;
  uint64_t address_ = 0;
  uint64_t sp_ = 0;
  AddressRange function_;
};

}  // namespace hangtrace
