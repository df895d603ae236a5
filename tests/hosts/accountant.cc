// Preloaded beside the library, it logs and refuses the library's own requests for threads and memory.
//
//   ACCOUNT_FILE=FILE    receives a line for each thread that is made, joined or detached, and each refusal
//   ACCOUNT_FAIL=NAME:N  the Nth pthread_create, mmap or malloc fails
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

extern "C" void* __libc_malloc(size_t size);

namespace {

uintptr_t code_begin = 0;
uintptr_t code_end = 0;

[[gnu::constructor]] void find_library() {
  const auto look = [](dl_phdr_info* object, size_t /*size*/, void* /*data*/) {
    for (int i = 0; std::strstr(object->dlpi_name, "libhangtrace") != nullptr && i < object->dlpi_phnum;
         ++i) {
      const ElfW(Phdr) & segment = object->dlpi_phdr[i];
      if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
      code_begin = object->dlpi_addr + segment.p_vaddr;
      code_end = code_begin + segment.p_memsz;
    }
    return 0;
  };
  dl_iterate_phdr(look, nullptr);
}

bool is_watched(const void* caller) {
  const auto address = reinterpret_cast<uintptr_t>(caller);
  return address >= code_begin && address < code_end;
}

void note(const char* event, pthread_t thread = {}) {
  const int file = open(std::getenv("ACCOUNT_FILE"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  dprintf(file, "%s %lx\n", event, thread);
  close(file);
}

bool refuses(const char* name, const void* caller) {
  static constinit std::atomic<long> calls = 0;
  const char* plan = is_watched(caller) ? std::getenv("ACCOUNT_FAIL") : nullptr;
  const size_t length = std::strlen(name);
  if (plan == nullptr || std::strncmp(plan, name, length) != 0 ||
      ++calls != std::strtol(plan + length + 1, nullptr, 10))
    return false;
  note("refused");
  errno = ENOMEM;
  return true;
}

template <class Function>
Function* next(Function& /*own*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

extern "C" {

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*start)(void*),
                   void* argument) noexcept {
  if (refuses("pthread_create", __builtin_return_address(0))) return EAGAIN;
  const int error = next(pthread_create, "pthread_create")(thread, attributes, start, argument);
  if (error == 0 && is_watched(__builtin_return_address(0))) note("made", *thread);
  return error;
}

int pthread_join(pthread_t thread, void** result) {
  if (is_watched(__builtin_return_address(0))) note("joined", thread);
  return next(pthread_join, "pthread_join")(thread, result);
}

int pthread_detach(pthread_t thread) noexcept {
  if (is_watched(__builtin_return_address(0))) note("detached", thread);
  return next(pthread_detach, "pthread_detach")(thread);
}

void* mmap(void* address, size_t size, int protection, int flags, int file, off_t offset) noexcept {
  if (refuses("mmap", __builtin_return_address(0))) return MAP_FAILED;
  return next(mmap, "mmap")(address, size, protection, flags, file, offset);
}

void* malloc(size_t size) noexcept {
  return refuses("malloc", __builtin_return_address(0)) ? nullptr : __libc_malloc(size);
}
}
