// Times an AllReduce between two ranks over loopback, with the counting of links on and off.
// Two processes would take turns on the GPU, so the ranks are two copies of NCCL in one, each told that it is
// on a host of its own.
#include <dlfcn.h>
#include <link.h>
#include <nccl.h>

#include <future>

#include "tools/benchmarks/measure.h"
#include "tools/benchmarks/on_gpu.h"

namespace hangtrace::bench {
namespace {

constexpr size_t kLargeBytes = size_t{64} << 20;

void* load(const char* path) {
  void* library = path != nullptr ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : nullptr;
  if (library == nullptr)
    throw std::runtime_error(path != nullptr ? dlerror() : "NCCL_PROFILER_PLUGIN is not set");
  return library;
}

void* load_a_copy_of(void* library) {
  const link_map* object = nullptr;
  check(dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&object)));
  const auto copy = std::filesystem::temp_directory_path() / fmt::format("nccl-{}.so", getpid());
  std::filesystem::copy_file(object->l_name, copy);
  void* second = load(copy.c_str());
  std::filesystem::remove(copy);
  return second;
}

struct Peer {
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(nccl, name));
  }

  // NCCL reads the name once, for its first communicator.
  void settle_on(const char* host, const char* init_all) {
    const int device = 0;
    setenv("NCCL_HOSTID", host, 1);
    check(find<decltype(ncclCommInitAll)>(init_all)(&comm, 1, &device));
  }

  void join(const ncclUniqueId& id, int rank) {
    stream = start_cuda();
    buffer = zeros_on_gpu<char>(kLargeBytes, stream);
    check(find<decltype(ncclCommInitRank)>("pncclCommInitRank")(&comm, 2, id, rank));
  }

  void issue(size_t bytes) const {
    check(all_reduce(buffer, buffer, bytes / 4, ncclFloat32, ncclSum, comm, stream));
  }

  void* nccl;
  decltype(ncclAllReduce)* all_reduce = find<decltype(ncclAllReduce)>("pncclAllReduce");
  ncclComm_t comm = nullptr;
  CUstream stream = nullptr;
  char* buffer = nullptr;
};

void run(double seconds) {
  setenv("NCCL_RUNTIME_CONNECT", "0", 1);
  start_cuda();
  Peer first{load("libnccl.so.2")};
  Peer second{load_a_copy_of(first.nccl)};
  // Only this call is traced, which gives the library its table.
  first.settle_on("first", "ncclCommInitAll");
  second.settle_on("second", "pncclCommInitAll");
  ncclUniqueId id{};
  check(first.find<decltype(ncclGetUniqueId)>("pncclGetUniqueId")(&id));
  std::future<void> joined = std::async(std::launch::async, [&] { second.join(id, 1); });
  first.join(id, 0);
  joined.get();
  // A first call may wait for its peer's.
  joined = std::async(std::launch::async, [&] {
    start_cuda();
    second.issue(8);
  });
  first.issue(8);
  joined.get();

  const auto switch_links =
      reinterpret_cast<size_t (*)(bool)>(dlsym(load(std::getenv("NCCL_PROFILER_PLUGIN")), "switch_links"));
  if (switch_links(true) != 2) throw std::runtime_error("the ranks do not meet over the network");
  const auto work = [&](bool counted, size_t bytes) {
    return [&, counted, bytes] {
      switch_links(counted);
      for (const Peer* peer : {&first, &second}) peer->issue(bytes);
      for (const Peer* peer : {&first, &second}) check(cuStreamSynchronize(peer->stream));
    };
  };
  alternate({{"small_plain", work(false, 8)}, {"small_traced", work(true, 8)}}, {.lead_in = 2, .runs = 100},
            seconds / 2);
  alternate({{"large_plain", work(false, kLargeBytes)}, {"large_traced", work(true, kLargeBytes)}}, {},
            seconds / 2);
}

}  // namespace
}  // namespace hangtrace::bench

int main(int argc, char** argv) {
  return hangtrace::bench::run_with_numbers(
      argc, argv, {"SECONDS"}, [](const std::vector<double>& seconds) { hangtrace::bench::run(seconds[0]); });
}
