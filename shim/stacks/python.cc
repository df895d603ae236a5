#include "shim/stacks/python.h"

#include <atomic>
#include <cerrno>
#include <new>
#include <set>

#include "shim/stacks/memory.h"
#include "shim/stacks/python_frames.h"

namespace hangtrace::python {
namespace {

constexpr size_t kMaxInterpreters = 64;
constexpr size_t kMaxThreads = 4096;
constexpr int kAttempts = 8;  // at a list that changes while it is read

std::atomic<const Interpreter*> attached_interpreter{nullptr};

// False if the list changed under the reader.
bool add_thread_states(const Layout& layout, uintptr_t interpreter, std::set<uintptr_t>& states) {
  uintptr_t link = interpreter + layout.lists.threads;
  std::optional<uintptr_t> state = read_value<uintptr_t>(link);
  for (size_t count = 0; count < kMaxThreads && states.size() < kMaxThreads; ++count) {
    if (state.value_or(0) == 0) return state.has_value();
    const auto next = read_value<uintptr_t>(*state + at::kThreadNext);
    // A state that is still linked afterwards had not been freed when it was read.
    if (read_value<uintptr_t>(*state + at::kThreadInterpreter) != interpreter ||
        read_value<uintptr_t>(link) != state)
      return false;
    states.insert(*state);
    link = *state + at::kThreadNext;
    state = next;
  }
  return true;
}

std::set<uintptr_t> thread_states(const Layout& layout, uintptr_t interpreter) {
  std::set<uintptr_t> states;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    if (add_thread_states(layout, interpreter, states)) break;
  }
  return states;
}

// 0 once the thread has ended.
uint32_t kernel_id(const Interpreter& python, uintptr_t state) {
  const uintptr_t pthread = read_value<uintptr_t>(state + python.layout.thread.pthread).value_or(0);
  return std::max(read_value<int32_t>(pthread + python.tid_in_pthread).value_or(0), 0);
}

void add_frames(const Interpreter& python, uintptr_t state, Namer& namer, std::vector<Frame>& frames) {
  Chain chain = read_chain(python, state);
  for (int attempt = 1; attempt < kAttempts && !chain.intact; ++attempt) chain = read_chain(python, state);
  for (const Position& position : chain.positions) {
    if (frames.size() == kMaxDepth) break;
    if (std::optional<Frame> frame = namer.name(position)) frames.push_back(std::move(*frame));
  }
}

std::map<uint32_t, std::vector<Frame>> read_threads(const Interpreter& python, std::optional<uint32_t> only) {
  std::map<uint32_t, std::vector<Frame>> threads;
  Namer namer(python);
  // A thread's frames in a newer interpreter precede those that started it.
  for (const auto& [id, state] : list_threads(python)) {
    if (id == only.value_or(id)) add_frames(python, state, namer, threads[id]);
  }
  std::erase_if(threads, [](const auto& thread) { return thread.second.empty(); });
  return threads;
}

}  // namespace

std::vector<std::pair<uint32_t, uintptr_t>> list_threads(const Interpreter& python) {
  std::vector<std::pair<uint32_t, uintptr_t>> threads;
  uintptr_t link = python.runtime + python.layout.lists.interpreters;
  for (size_t count = 0; count < kMaxInterpreters; ++count) {
    const uintptr_t interpreter = read_value<uintptr_t>(link).value_or(0);
    if (interpreter == 0) break;
    for (const uintptr_t state : thread_states(python.layout, interpreter)) {
      if (const uint32_t id = kernel_id(python, state)) threads.emplace_back(id, state);
    }
    link = interpreter + python.layout.lists.next;
  }
  return threads;
}

const Interpreter* attached() noexcept { return attached_interpreter.load(std::memory_order_acquire); }

// It holds no lock, because the loader may be waiting for one of the threads that come here.
void attach() noexcept {
  if (attached() != nullptr) return;
  const int error = errno;
  if (const std::optional<Interpreter> python = find_interpreter()) {
    const Interpreter* copy = new (std::nothrow) Interpreter(*python);
    const Interpreter* none = nullptr;
    if (!attached_interpreter.compare_exchange_strong(none, copy)) delete copy;
  }
  errno = error;
}

std::map<uint32_t, std::vector<Frame>> all_threads() {
  return attached() != nullptr ? read_threads(*attached(), std::nullopt)
                               : std::map<uint32_t, std::vector<Frame>>();
}

std::vector<Frame> frames_of(uint32_t thread, uint64_t shift) {
  if (attached() == nullptr) return {};
  Interpreter python = *attached();
  for (uintptr_t* place : {&python.runtime, &python.code_type, &python.bytes_type, &python.string_type})
    *place += shift;
  return std::move(read_threads(python, thread)[thread]);
}

uint64_t address() noexcept { return attached() != nullptr ? attached()->code_type : 0; }

}  // namespace hangtrace::python
