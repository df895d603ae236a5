// Another tool that wraps an NCCL call.
#include <dlfcn.h>
#include <nccl.h>

#include <cstdio>

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  std::puts("the other tool saw ncclCommDestroy");
  const auto next = reinterpret_cast<decltype(&ncclCommDestroy)>(dlsym(RTLD_NEXT, "ncclCommDestroy"));
  return next != nullptr ? next(comm) : ncclSystemError;
}
