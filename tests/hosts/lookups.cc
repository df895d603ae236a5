// A program that links no NCCL, and prints what dlsym and dlerror tell it. Its argument names the story.
#include <dlfcn.h>
#include <nccl.h>

#include <cstdio>
#include <map>
#include <string>

namespace {

void* look_up(void* handle, const char* name) {
  void* found = dlsym(handle, name);
  const bool complains = dlerror() != nullptr;
  std::printf("%s: %s, %s\n", name, found != nullptr ? "found" : "absent", complains ? "error" : "no error");
  return found;
}

#define LOOK_UP(handle, name) reinterpret_cast<decltype(&(name))>(look_up(handle, #name))

void use_nccl(void* handle) {
  ncclUniqueId id{};
  ncclComm_t comm = nullptr;
  std::printf("gave %d\n", LOOK_UP(handle, ncclGetUniqueId)(&id));
  std::printf("gave %d\n", LOOK_UP(handle, ncclCommInitRank)(&comm, 1, id, 0));
  std::printf("gave %d\n", LOOK_UP(handle, ncclCommDestroy)(comm));
  std::printf("afterwards: %s\n", dlerror() != nullptr ? "error" : "no error");
}

void* load_nccl(int scope) { return dlopen("libnccl.so.2", RTLD_NOW | scope); }

void layers() {
  void* upper = dlopen("libupper_layer.so", RTLD_NOW | RTLD_LOCAL);
  for (const char* name : {"next_layer", "default_layer"})
    std::printf("gave %d\n", reinterpret_cast<int (*)()>(look_up(upper, name))());
  look_up(RTLD_DEFAULT, "layer");
  look_up(RTLD_NEXT, "layer");
  look_up(RTLD_NEXT, "puts");
}

// The simulated NCCL has no one-sided calls.
void probes() {
  look_up(RTLD_DEFAULT, "ncclAllReduce");
  look_up(RTLD_NEXT, "ncclAllReduce");
  for (const int scope : {RTLD_LOCAL, RTLD_GLOBAL}) {
    for (void* handle : {load_nccl(scope), dlopen(nullptr, RTLD_NOW), RTLD_DEFAULT, RTLD_NEXT}) {
      for (const char* name : {"ncclPutSignal", "ncclNoSuchCall"}) look_up(handle, name);
      // The library cannot tell which callers have a local NCCL in their scope, so all of them find it.
      if (scope == RTLD_GLOBAL || (handle != RTLD_DEFAULT && handle != RTLD_NEXT))
        look_up(handle, "ncclAllReduce");
    }
  }
}

void reloads() {
  for (int round = 0; round < 3; ++round) {
    void* nccl = load_nccl(RTLD_LOCAL);
    use_nccl(nccl);
    std::printf("dlclose gave %d\n", dlclose(nccl));
  }
}

void by_handle() { use_nccl(load_nccl(RTLD_LOCAL)); }

void globally() {
  load_nccl(RTLD_GLOBAL);
  use_nccl(RTLD_DEFAULT);
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> stories{{"layers", layers},
                                                  {"probes", probes},
                                                  {"reloads", reloads},
                                                  {"by_handle", by_handle},
                                                  {"globally", globally}};
  const auto story = stories.find(argc == 2 ? argv[1] : "");
  if (story == stories.end()) return 2;
  story->second();
  return 0;
}
