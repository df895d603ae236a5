#include "shim/stacks/python_context.h"

#include <sys/prctl.h>

#include <algorithm>

#include "dump/format/frames.h"
#include "shim/stacks/memory.h"
#include "shim/stacks/python_values.h"

namespace hangtrace::python {
namespace {

constexpr size_t kMaxLenders = 32;
constexpr uintptr_t kLargestRuntime = 512 << 10;
constexpr uint32_t kCallsSkippedAfterAMiss = 256;

// From 3.11 a thread's frames lie in chunks, and it keeps its first. A chunk starts with the one before and
// its size.
std::pair<uintptr_t, uintptr_t> first_chunk(const Layout& layout, uintptr_t outermost_frame) {
  constexpr uintptr_t kBeforeFirstFrame = 32;
  constexpr uint64_t kChunkSize = 16384;
  const uintptr_t chunk = outermost_frame - kBeforeFirstFrame;
  const bool is_one = layout.minor > 10 &&
                      read_value<std::array<uint64_t, 2>>(chunk) == std::array<uint64_t, 2>{0, kChunkSize};
  return {chunk, is_one ? chunk + kChunkSize : chunk};
}

}  // namespace

CallerContext::CallerContext() noexcept {
  char name[16] = {};
  runs_backward_ = prctl(PR_GET_NAME, name) == 0 && is_autograd_thread(name);
}

void CallerContext::note_exception(uintptr_t address) {
  exception_ = read_exception(*attached(), address);
  handled_ = address;
  exception_key_ = exception_.type.empty()
                       ? 0
                       : combine(hash_bytes(exception_.type.data(), exception_.type.size()),
                                 key_of({.python = {exception_.raised}}));
}

// The other thread may write these words at any time.
__attribute__((no_sanitize("thread"))) bool CallerContext::Lender::is_there() const noexcept {
  for (const auto& [address, value] : lasting) {
    if (*reinterpret_cast<const volatile uint64_t*>(address) != value) return false;
  }
  if (fleeting.empty()) return true;
  std::array<iovec, 2 * kMaxDepth> remote;
  std::array<uint64_t, 2 * kMaxDepth> words;
  for (size_t i = 0; i < fleeting.size(); ++i)
    remote[i] = {reinterpret_cast<void*>(fleeting[i].first), sizeof(uint64_t)};
  const iovec local{words.data(), fleeting.size() * sizeof(uint64_t)};
  return process_vm_readv(getpid(), &local, 1, remote.data(), fleeting.size(), 0) ==
             static_cast<ssize_t>(local.iov_len) &&
         std::ranges::equal(fleeting, std::span(words).first(fleeting.size()), {},
                            &std::pair<uintptr_t, uint64_t>::second);
}

// Where several threads wait for a backward pass, nothing tells whose this is.
std::optional<CallerContext::Lender> CallerContext::look_for_lender(const Interpreter& python) {
  const Layout& layout = python.layout;
  Namer namer(python);
  std::optional<Lender> found;
  for (const auto& [id, state] : list_threads(python)) {
    if (state == reinterpret_cast<uintptr_t>(python.own_thread_state())) continue;
    const Chain chain = read_chain(python, state);
    if (chain.frames.empty() || !waits_for_backward(namer.name(chain.positions[0]).value_or(Frame{})))
      continue;
    if (found) return std::nullopt;
    Lender& lender = found.emplace();
    const auto [begin, end] = first_chunk(layout, chain.frames.back());
    // The state that the interpreter begins with is part of its runtime, and lasts as long.
    const bool is_main = id == static_cast<uint32_t>(getpid()) && state - python.runtime < kLargestRuntime;
    for (size_t i = 0; i < chain.frames.size(); ++i) {
      if (std::optional<Frame> frame = namer.name(chain.positions[i]))
        lender.frames.push_back(std::move(*frame));
      const auto note = [&](auto& words, uintptr_t address) {
        words.emplace_back(address, read_value<uint64_t>(address).value_or(0));
      };
      const uintptr_t instruction = chain.frames[i] + layout.frame.instruction;
      note(is_main && instruction >= begin && instruction + sizeof(uint64_t) <= end ? lender.lasting
                                                                                    : lender.fleeting,
           instruction);
      if (layout.minor == 10) note(lender.fleeting, chain.frames[i] + layout.frame.code);
    }
    lender.key = key_of({.python = lender.frames});
  }
  return found;
}

uint64_t CallerContext::find_lender() {
  borrows_ = false;
  const Interpreter* python = attached();
  if (python == nullptr || python->is_initialized() == 0) return 0;
  if (const auto known = std::ranges::find_if(lenders_, &Lender::is_there); known != lenders_.end()) {
    std::rotate(lenders_.begin(), known, known + 1);
  } else if (calls_to_skip_ > 0) {
    --calls_to_skip_;
    return 0;
  } else if (std::optional<Lender> lender = look_for_lender(*python)) {
    if (lenders_.size() == kMaxLenders) lenders_.pop_back();
    lenders_.insert(lenders_.begin(), std::move(*lender));
  } else {
    calls_to_skip_ = kCallsSkippedAfterAMiss;
    return 0;
  }
  borrows_ = true;
  return lenders_.front().key;
}

}  // namespace hangtrace::python
