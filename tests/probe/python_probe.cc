// Gives a Python test direct access to the code that reads Python frames. It is loaded with ctypes.
#include <future>
#include <memory>
#include <string>

#include "shim/record/sites.h"
#include "shim/stacks/python.h"
#include "shim/stacks/python_context.h"
#include "shim/stacks/python_values.h"

namespace hangtrace {
namespace {

live::Tables& tables() {
  static const auto instance = std::make_unique<live::Tables>();
  return *instance;
}

[[gnu::noinline]] uint32_t capture() {
  static Sites sites(live::View(&tables(), 0));
  thread_local python::CallerContext context;
  return sites.capture({reinterpret_cast<uintptr_t>(__builtin_return_address(0)),
                        reinterpret_cast<uintptr_t>(__builtin_frame_address(0))},
                       context);
}

template <class T>
T arena_record(uint32_t offset, size_t index = 0) {
  T record;
  std::memcpy(&record, tables().arena + offset + index * sizeof record, sizeof record);
  return record;
}

std::string row(uint32_t owner, const std::string& file, uint32_t line, const std::string& function) {
  return std::to_string(owner) + '\t' + file + '\t' + std::to_string(line) + '\t' + function + '\n';
}

thread_local std::string answer;  // valid until the thread's next call
thread_local std::string handled;

}  // namespace

// A row for each frame: thread id, file, line and function.
extern "C" const char* probe_all_threads() {
  python::attach();
  answer.clear();
  for (const auto& [id, frames] : python::all_threads()) {
    for (const Frame& frame : frames) answer += row(id, frame.file, frame.line, frame.function);
  }
  return answer.c_str();
}

// As the watchdog does it: from a thread that Python knows nothing of.
extern "C" const char* probe_from_another_thread() {
  answer = std::async(std::launch::async, [] { return std::string(probe_all_threads()); }).get();
  return answer.c_str();
}

// The same rows for the caller's site, with its offset in place of the thread id. Null if the site has no
// native frames.
extern "C" const char* probe_call_site() {
  const uint32_t offset = capture();
  const auto site = arena_record<live::SiteRecord>(offset);
  if (offset == 0 || site.native_count == 0) return nullptr;
  handled.clear();
  answer.clear();
  for (uint32_t i = 0; i < site.python_count; ++i) {
    const auto frame = arena_record<live::PythonFrameRecord>(site.python, i);
    answer += row(offset, tables().arena + frame.file, frame.line, tables().arena + frame.function);
  }
  if (site.handles_exception != 0) {
    const auto raised = arena_record<live::PythonFrameRecord>(site.python, site.python_count);
    const auto type = arena_record<live::PythonFrameRecord>(site.python, site.python_count + 1);
    handled = row(0, tables().arena + raised.file, raised.line, tables().arena + type.function);
  }
  return answer.c_str();
}

// A row for the exception of the thread's last call site: 0, file, line and type.
extern "C" const char* probe_exception_of_the_site() { return handled.c_str(); }

// A row for each variable and exception of each thread: its id, and then name, value and "=", or as above.
extern "C" const char* probe_values() {
  python::attach();
  std::vector<Thread> threads;
  for (auto& [id, frames] : python::all_threads())
    threads.push_back({.id = id, .drives = true, .stack = {.python = std::move(frames)}});
  python::add_values(threads);
  answer.clear();
  for (const Thread& thread : threads) {
    for (const auto& [name, value] : thread.variables) answer += row(thread.id, name, value, "=");
    if (const auto& [type, raised] = thread.stack.exception; !type.empty())
      answer += row(thread.id, raised.file, raised.line, type);
  }
  return answer.c_str();
}

extern "C" const char* probe_group_desc() {
  python::attach();
  return (answer = python::text_in_calling_frames("group_desc", "/torch/distributed/")).c_str();
}

// How many of the words from `begin` on, taken as addresses, are read as an exception.
extern "C" size_t probe_exceptions_among(const uintptr_t* begin, size_t count) {
  python::attach();
  return std::ranges::count_if(std::span(begin, count), [](uintptr_t address) {
    return !python::read_exception(*python::attached(), address).type.empty();
  });
}

}  // namespace hangtrace
