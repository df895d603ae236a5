#include "shim/stacks/python_caller.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cerrno>

#include "shim/stacks/memory.h"

namespace hangtrace::python {
namespace {

// How much of the layout safe reads have confirmed.
enum class Trust : uint8_t { Nothing, ThreadStates, Frames, Refuted };

std::atomic<Trust> trust{Trust::Nothing};

Trust examine(const Interpreter& python, uintptr_t state) {
  if (read_value<pthread_t>(state + python.layout.thread.pthread) != pthread_self()) return Trust::Refuted;
  const Chain chain = read_chain(python, state);
  bool readable = chain.intact;
  handled_exception(python, state, [&](uintptr_t address) {
    const std::optional<uintptr_t> word = read_value<uintptr_t>(address);
    readable = readable && word;
    return word.value_or(0);
  });
  if (!readable) return Trust::Refuted;
  if (chain.positions.empty()) return Trust::ThreadStates;
  Namer namer(python);
  const auto has_name = [&](const Position& position) { return namer.name(position).has_value(); };
  const auto has_code = [&](const Position& position) {
    return read_value<uintptr_t>(position.code + at::kObjectType) == python.code_type;
  };
  return std::ranges::all_of(chain.positions, has_code) && std::ranges::any_of(chain.positions, has_name)
             ? Trust::Frames
             : Trust::Refuted;
}

[[gnu::cold]] Trust confirm(const Interpreter& python, const void* state, Trust known) noexcept {
  const int error = errno;
  try {
    const Trust found = examine(python, reinterpret_cast<uintptr_t>(state));
    while (known < found && !trust.compare_exchange_weak(known, found)) {
    }
  } catch (const std::bad_alloc&) {
    // The next call tries again.
  }
  errno = error;
  return trust.load();
}

const void* innermost_frame(const Layout& layout, const void* state) {
  const auto* frame = load<const void*>(state, layout.thread.frame);
  if (frame == nullptr || !layout.thread.inside_cframe) return frame;
  return load<const void*>(frame, *layout.thread.inside_cframe);
}

// One multiplication deep, where `combine` is three. The constants keep a zero from erasing the other value.
uint64_t fold(uint64_t left, uint64_t right) {
  const auto product = static_cast<__uint128_t>(left ^ 0x9e3779b97f4a7c15) * (right ^ 0xd6e8feb86659fd93);
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

// Covers the length and the first 2 KiB, which is the line table of several hundred lines.
uint64_t fold_bytes(const void* object, uintptr_t offset, uint64_t size) {
  constexpr uint64_t kMaxBytes = 2048;
  const uintptr_t end = offset + std::min(size, kMaxBytes);
  uint64_t hash = size;
  // The terms do not depend on each other, so they overlap in the processor.
  for (; offset + 16 < end; offset += 16)
    hash += fold(load<uint64_t>(object, offset) + offset, load<uint64_t>(object, offset + 8));
  if (size >= 16) return hash + fold(load<uint64_t>(object, end - 16), load<uint64_t>(object, end - 8));
  if (size >= 8) return hash + fold(load<uint64_t>(object, offset), load<uint64_t>(object, end - 8));
  if (size >= 4) return hash + fold(load<uint32_t>(object, offset), load<uint32_t>(object, end - 4));
  for (; offset < end; ++offset) hash = hash << 8 | load<uint8_t>(object, offset);
  return hash;
}

uint64_t fold_string(const Layout& layout, const void* string) {
  const auto [width, offset, compact] = characters_of(layout, string);
  const uint64_t size = load<uint64_t>(string, at::kObjectSize) * width;
  return compact ? fold_bytes(string, offset, size) : fold_bytes(load<const void*>(string, offset), 0, size);
}

}  // namespace

CallerStack::CallerStack() noexcept : python_(attached()) {
  // Shutting down clears this flag, and then frees the frames of daemon threads that are still in C.
  if (python_ == nullptr || python_->is_initialized() == 0) return;
  const void* state = python_->own_thread_state();
  if (state == nullptr) return;
  Trust known = trust.load(std::memory_order_relaxed);
  if (known == Trust::Nothing) known = confirm(*python_, state, known);
  if (known == Trust::Nothing || known == Trust::Refuted) return;
  const void* frame = innermost_frame(python_->layout, state);
  if (frame == nullptr) return;
  if (known != Trust::Frames && confirm(*python_, state, known) != Trust::Frames) return;
  walk(frame);
  exception_ = handled_exception(*python_, reinterpret_cast<uintptr_t>(state), [](uintptr_t address) {
    return load<uintptr_t>(reinterpret_cast<const void*>(address), 0);
  });
}

void CallerStack::walk(const void* frame) noexcept {
  const Layout layout = python_->layout;  // a copy, which the stores below cannot alias
  uint64_t key = 0;
  size_t size = 0;
  for (size_t links = 0; frame != nullptr && size < kMaxDepth && links < kMaxLinks; ++links) {
    if (Position position{}; decode_frame(layout, frame, position)) {
      const auto* code = reinterpret_cast<const void*>(position.code);
      uint64_t identity = position.code;
      if (layout.code.serial != 0) {
        identity += uint64_t{load<uint32_t>(code, layout.code.serial)} << 32;
      } else {
        identity += std::rotl(load<uint64_t>(code, layout.code.file), 13) +
                    std::rotl(load<uint64_t>(code, layout.code.name), 26) +
                    std::rotl(load<uint64_t>(code, layout.code.lines), 39) +
                    (uint64_t{load<uint32_t>(code, layout.code.first_line)} << 48);
      }
      key = fold(key + position.instruction, identity);
      positions_[size++] = position;
    }
    frame = load<const void*>(frame, layout.frame.previous);
  }
  key_ = key;
  size_ = size;
}

uint64_t CallerStack::contents(size_t index) const noexcept {
  if (index >= size_) return 0;
  const Layout& layout = python_->layout;
  const auto* code = reinterpret_cast<const void*>(positions_[index].code);
  const auto* lines = load<const void*>(code, layout.code.lines);
  const uint64_t names = fold(fold_string(layout, load<const void*>(code, layout.code.file)),
                              fold_string(layout, load<const void*>(code, layout.code.name)));
  return fold(names, fold_bytes(lines, at::kBytesData, load<uint64_t>(lines, at::kObjectSize)));
}

std::vector<std::optional<Frame>> CallerStack::frames() const {
  std::vector<std::optional<Frame>> frames;
  if (size_ == 0) return frames;
  Namer namer(*python_);
  frames.reserve(size_);
  for (size_t i = 0; i < size_; ++i) frames.push_back(namer.name(positions_[i]));
  return frames;
}

}  // namespace hangtrace::python
