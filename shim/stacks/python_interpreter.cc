#include "shim/stacks/python_interpreter.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

#include "shim/stacks/memory.h"

namespace hangtrace::python {
namespace {

// From 3.13 the runtime publishes the offsets of the lists and threads, and they are taken from there.
constexpr Layout kLayouts[] = {
    {10,
     {32, 0, 8},
     {24, {}, 176},
     {24, 32, 96, 0, 100},
     {104, 112, 120, 40, 0, 0, 176},
     {48, 72},
     {352, 48}},
    {11,
     {40, 0, 16},
     {56, 8, 152},
     {48, 32, 56, 69, 70},
     {112, 120, 136, 72, 168, 0, 184},
     {48, 72},
     {72, 8}},
    {12,
     {40, 0, 72},
     {56, 0, 136},
     {8, 0, 56, 70, 71},
     {112, 120, 136, 68, 176, 92, 192},
     {40, 56},
     {72, 24}},
    {13, {}, {}, {8, 0, 56, 70, 71}, {112, 120, 136, 68, 184, 92, 200}, {40, 56}, {72, 24}},
    {14, {}, {}, {8, 0, 56, 74, 75}, {112, 120, 136, 68, 192, 92, 208}, {40, 56}, {80, 24}},
};

uintptr_t symbol(const char* name) {
  void* address = dlsym(RTLD_DEFAULT, name);
  if (address == nullptr) dlerror();  // or the job would find this failure there
  return reinterpret_cast<uintptr_t>(address);
}

// The N of 3.N, or 0. Alphas and betas get 0, because layouts are settled only by the release candidates.
int minor_version() {
  if (const uintptr_t address = symbol("Py_Version")) {
    const uint64_t version = read_value<uint64_t>(address).value_or(0);
    return version >> 24 == 3 && (version & 0xf0) >= 0xc0 ? static_cast<int>((version >> 16) & 0xff) : 0;
  }
  const auto describe = reinterpret_cast<const char* (*)()>(symbol("Py_GetVersion"));
  if (describe == nullptr) return 0;
  const std::string_view text = describe();
  return text.starts_with("3.10.") && !text.starts_with("3.10.0a") && !text.starts_with("3.10.0b") ? 10 : 0;
}

// Reads _Py_DebugOffsets, which opens the runtime. It leaves out some fields of frames and code objects, so
// those structures have to be the known ones.
bool take_published_offsets(uintptr_t runtime, Layout& layout) {
  const auto words = read_value<std::array<uint64_t, 49>>(runtime);
  if (!words || std::memcmp(words->data(), "xdebugpy", 8) != 0) return false;
  const auto word = [&](size_t index) { return static_cast<uint32_t>((*words)[index]); };
  // Where each structure's group of words starts.
  const size_t thread = layout.minor == 13 ? 19 : 22;
  const size_t frame = layout.minor == 13 ? 28 : 31;
  const size_t code = layout.minor == 13 ? 34 : 39;
  layout.lists = {word(5), word(8), word(9)};
  layout.thread = {word(thread + 4), {}, word(thread + 5)};
  const bool free_threaded = word(2) != 0;
  return !free_threaded && word(thread + 2) == at::kThreadNext &&
         word(thread + 3) == at::kThreadInterpreter && word(frame + 1) == layout.frame.previous &&
         word(frame + 2) == layout.frame.code && word(frame + 3) == layout.frame.instruction &&
         word(frame + 5) == layout.frame.owner && word(code + 1) == layout.code.file &&
         word(code + 2) == layout.code.name && word(code + 4) == layout.code.lines &&
         word(code + 5) == layout.code.first_line;
}

// A thread state has no kernel id in 3.10, and in some later releases a stale one after fork. Its pthread_t
// is always there, and points to glibc's record of the thread.
std::optional<uint32_t> find_tid_in_pthread() {
  constexpr uint32_t kX86 = 0x2d0;
  constexpr uint32_t kAarch64 = 0xd0;
  for (const uint32_t offset : {kX86, kAarch64}) {
    if (read_value<int32_t>(pthread_self() + offset) == syscall(SYS_gettid)) return offset;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Interpreter> find_interpreter() noexcept {
  const Layout* layout = std::ranges::find(kLayouts, minor_version(), &Layout::minor);
  if (layout == std::end(kLayouts)) return std::nullopt;
  const bool debug_build = symbol("_Py_NegativeRefcount") != 0;
  const std::optional<uint32_t> tid = find_tid_in_pthread();
  if (debug_build || !tid) return std::nullopt;

  Interpreter python{*layout,
                     symbol("_PyRuntime"),
                     symbol("PyCode_Type"),
                     symbol("PyBytes_Type"),
                     symbol("PyUnicode_Type"),
                     symbol("_Py_NoneStruct"),
                     *tid,
                     reinterpret_cast<int (*)()>(symbol("Py_IsInitialized")),
                     reinterpret_cast<void* (*)()>(symbol("PyGILState_GetThisThreadState"))};
  if (python.runtime == 0 || python.is_initialized == nullptr || python.own_thread_state == nullptr)
    return std::nullopt;
  if (layout->minor >= 13 && !take_published_offsets(python.runtime, python.layout)) return std::nullopt;

  const auto has_size = [](uintptr_t type, uint64_t size) {
    return read_value<uint64_t>(type + at::kTypeBasicSize) == size;
  };
  if (!has_size(python.code_type, layout->code.size) || !has_size(python.bytes_type, at::kBytesData + 1) ||
      !has_size(python.string_type, layout->string.compact + sizeof(void*)))
    return std::nullopt;
  return python;
}

}  // namespace hangtrace::python
