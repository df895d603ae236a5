// Every argument is an integer or a pointer in the ABIs of both Open MPI and MPICH, and takes one register or
// one word of the stack. So a wrapper passes words on, and needs no header of either.
#include "shim/mpi/calls.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "shim/base/keep_errno.h"
#include "shim/base/loaded.h"
#include "shim/mpi/table.h"
#include "shim/record/launcher.h"
#include "shim/runtime/by_caller.h"
#include "shim/runtime/runtime.h"
#include "shim/stacks/announced_calls.h"

namespace hangtrace::mpi {
namespace {

using Word = uintptr_t;

constexpr int kErrorOther = 16;                 // in Open MPI; any number but 0 is an error in MPICH too
constexpr uint32_t kWorldOfMpich = 0x44000000;  // a handle; Open MPI's is an address

enum Index : uint8_t {
#define HANGTRACE_INDEX(name, ...) k##name,
  HANGTRACE_MPI_CALLS(HANGTRACE_INDEX) kCalls
};

constexpr const char* kCallNames[] = {
#define HANGTRACE_CALL_NAME(name, ...) #name,
    HANGTRACE_MPI_CALLS(HANGTRACE_CALL_NAME)};

struct Library {
  std::atomic<void*> functions[kCalls];
  std::atomic<Word> world;  // 0 if its ranks may not be the launcher's
};

constinit ByCaller<Library> libraries;

Word find_world(Word caller) noexcept {
  const int32_t rank = read_rank(environ).rank;
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"}) {
    const char* value = std::getenv(name);
    if (value == nullptr || std::strtol(value, nullptr, 10) != rank) continue;
    // The program may hold the object itself, and it comes before this library.
    void* object = real_dlsym()(RTLD_DEFAULT, "ompi_mpi_comm_world");
    if (object == nullptr) object = resolve("ompi_mpi_comm_world", caller);
    return object != nullptr ? reinterpret_cast<Word>(object) : kWorldOfMpich;
  }
  return 0;
}

[[gnu::noinline]] void* bind(Index index, Word caller) noexcept {
  const KeepErrno keep;
  void* function = resolve(kCallNames[index], caller);
  Library* library = function != nullptr ? libraries.find_or_add(caller) : nullptr;
  if (library == nullptr) return function;
  keep_loaded(function);
  if (library->world == 0) library->world = find_world(caller);
  library->functions[index] = function;
  wake_if_a_rank();
  return function;
}

// The upper half of a word that holds an int may be anything.
int32_t peer_in(Word world, Word peer, Word communicator) noexcept {
  const bool is_world =
      world != 0 && (world == kWorldOfMpich ? static_cast<uint32_t>(communicator) : communicator) == world;
  return is_world ? std::max(static_cast<int32_t>(peer), -1) : -1;
}

template <Index Which, int Peer, int Communicator, class... Words>
[[gnu::always_inline]] inline int pass_on(Word caller, Words... words) {
  const Library* library = libraries.find(caller);
  void* function = library != nullptr ? library->functions[Which].load(std::memory_order_acquire) : nullptr;
  if (function == nullptr) {
    function = bind(Which, caller);
    if (function == nullptr) return kErrorOther;
    library = libraries.find(caller);
  }
  AnnouncedCall call{.library = Call::Mpi, .function = reinterpret_cast<Word>(function), .caller = caller};
  if constexpr (Peer >= 0) {
    const std::array arguments{words...};
    if (library != nullptr) call.peer = peer_in(library->world, arguments[Peer], arguments[Communicator]);
  }
  const Announcement announcement(call);
  return reinterpret_cast<int (*)(Words...)>(function)(words...);
}

void* look_up_past_wrapper(void* /*handle*/, const char* name) { return real_dlsym()(RTLD_NEXT, name); }

}  // namespace

Dlsym route(void* handle, const char* name) noexcept {
  const auto is_it = [&](const char* own) { return std::strcmp(own, name) == 0; };
  if (std::ranges::none_of(kCallNames, is_it)) return next_dlsym();
  const KeepErrno keep;
  const void* found = real_dlsym()(handle == RTLD_NEXT ? RTLD_DEFAULT : handle, name);
  const bool is_wrapper =
      found != nullptr && object_of(found) == object_of(reinterpret_cast<void*>(&look_up_past_wrapper));
  const bool is_loaded =
      (handle == RTLD_DEFAULT || handle == RTLD_NEXT ? resolve(name, 0) : resolve_globally(name)) != nullptr;
  return is_wrapper && !is_loaded ? look_up_past_wrapper : next_dlsym();
}

#define HANGTRACE_WORDS_0(W)
#define HANGTRACE_WORDS_1(W) W(a0)
#define HANGTRACE_WORDS_2(W) W(a0), W(a1)
#define HANGTRACE_WORDS_3(W) W(a0), W(a1), W(a2)
#define HANGTRACE_WORDS_4(W) W(a0), W(a1), W(a2), W(a3)
#define HANGTRACE_WORDS_5(W) W(a0), W(a1), W(a2), W(a3), W(a4)
#define HANGTRACE_WORDS_6(W) W(a0), W(a1), W(a2), W(a3), W(a4), W(a5)
#define HANGTRACE_WORDS_7(W) W(a0), W(a1), W(a2), W(a3), W(a4), W(a5), W(a6)
#define HANGTRACE_WORDS_8(W) W(a0), W(a1), W(a2), W(a3), W(a4), W(a5), W(a6), W(a7)
#define HANGTRACE_WORDS_9(W) W(a0), W(a1), W(a2), W(a3), W(a4), W(a5), W(a6), W(a7), W(a8)
#define HANGTRACE_WORDS_12(W) \
  W(a0), W(a1), W(a2), W(a3), W(a4), W(a5), W(a6), W(a7), W(a8), W(a9), W(a10), W(a11)
#define HANGTRACE_PARAMETER(name) Word name
#define HANGTRACE_ARGUMENT(name) name
#define HANGTRACE_AFTER_CALLER(...) \
  reinterpret_cast<Word>(__builtin_return_address(0)) __VA_OPT__(, ) __VA_ARGS__

#define HANGTRACE_MPI_WRAPPER(name, count, peer, communicator)                                       \
  extern "C" [[gnu::visibility("default")]] int name(HANGTRACE_WORDS_##count(HANGTRACE_PARAMETER)) { \
    return pass_on<k##name, peer, communicator>(                                                     \
        HANGTRACE_AFTER_CALLER(HANGTRACE_WORDS_##count(HANGTRACE_ARGUMENT)));                        \
  }

HANGTRACE_MPI_CALLS(HANGTRACE_MPI_WRAPPER)

}  // namespace hangtrace::mpi
