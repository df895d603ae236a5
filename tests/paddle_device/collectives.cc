// Every operation is messages between pairs of ranks, each in a file. One that is not as its receiver expects
// never arrives.
#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "tests/paddle_device/toy.h"

struct C_CCLComm_st {
  std::string id;
  size_t size = 0;
  size_t rank = 0;
  size_t collectives = 0;
  std::map<std::pair<size_t, size_t>, size_t> transfers;  // by sender and receiver
};

namespace toy {
namespace {

using Bytes = std::vector<char>;

constexpr size_t kIdSize = 16;

std::atomic<bool> is_cut_off{false};

size_t size_of(C_DataType type) {
  constexpr size_t kSizes[] = {0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8, 2, 8, 16};
  return kSizes[type];
}

std::string file_of(const std::string& message, size_t from) {
  return std::getenv("JOB_DIR") + ("/" + message) + "-from-" + std::to_string(from);
}

void post(const std::string& message, size_t from, const void* data, size_t size) {
  wait_until([] { return !is_cut_off; });
  const std::string file = file_of(message, from);
  std::ofstream(file + ".new").write(static_cast<const char*>(data), static_cast<std::streamsize>(size));
  std::filesystem::rename(file + ".new", file);
}

Bytes fetch(const std::string& message, size_t from) {
  wait_until([&] { return std::filesystem::exists(file_of(message, from)); });
  std::ifstream file(file_of(message, from));
  return {std::istreambuf_iterator<char>(file), {}};
}

// `finish` gets what every rank has put in.
C_Status collect(C_CCLComm comm, C_Stream stream, const std::string& kind, const void* in, size_t size,
                 std::function<void(const std::vector<Bytes>&)> finish) {
  const std::string message =
      comm->id + "-" + std::to_string(++comm->collectives) + "-" + kind + std::to_string(size);
  enqueue(stream, [=, finish = std::move(finish)] {
    post(message, comm->rank, in, size);
    std::vector<Bytes> parts(comm->size);
    for (size_t rank = 0; rank < comm->size; ++rank) parts[rank] = fetch(message, rank);
    finish(parts);
  });
  return C_SUCCESS;
}

template <class Number>
void add_up(const std::vector<Bytes>& parts, size_t first, size_t count, void* out) {
  auto* sums = static_cast<Number*>(out);
  std::fill_n(sums, count, 0);
  for (const Bytes& part : parts) {
    for (size_t i = 0; i < count; ++i) sums[i] += reinterpret_cast<const Number*>(part.data())[first + i];
  }
}

// It knows only sums, and takes other types for bytes.
void reduce(const std::vector<Bytes>& parts, C_DataType type, size_t first, size_t count, void* out) {
  if (type == FLOAT32) {
    add_up<float>(parts, first, count, out);
  } else {
    add_up<uint8_t>(parts, first * size_of(type), count * size_of(type), out);
  }
}

// As a plugin that is built on NCCL, which it may call from a thread of its own.
void use_nccl() {
  if (!has_quirk("uses_nccl")) return;
  const auto all_reduce = [] {
    static void* nccl = dlopen("libnccl.so.2", RTLD_NOW);
    void* comm = nullptr;
    float value = 0;
    if (reinterpret_cast<int (*)(void**, int, const int*)>(dlsym(nccl, "ncclCommInitAll"))(&comm, 1,
                                                                                           nullptr) != 0 ||
        reinterpret_cast<int (*)(void*, void*, size_t, int, int, void*, void*)>(dlsym(nccl, "ncclAllReduce"))(
            &value, &value, 0, 7, 0, comm, nullptr) != 0)
      std::abort();
  };
  all_reduce();
  std::thread(all_reduce).join();
}

std::string next_transfer(C_CCLComm comm, size_t from, size_t to, size_t size) {
  return comm->id + "-" + std::to_string(++comm->transfers[{from, to}]) + "-to-" + std::to_string(to) +
         "-of-" + std::to_string(size);
}

void add_communicators(C_DeviceInterface& table) {
  table.xccl_get_unique_id_size = [](size_t* size) {
    *size = kIdSize;
    return C_SUCCESS;
  };
  table.xccl_get_unique_id = [](C_CCLRootId* id) {
    std::random_device random;
    std::generate_n(static_cast<char*>(id->data), kIdSize,
                    [&] { return static_cast<char>('a' + random() % 26); });
    return C_SUCCESS;
  };
  table.xccl_comm_init_rank = [](size_t size, C_CCLRootId* id, size_t rank, C_CCLComm* made) {
    *made = new C_CCLComm_st{{static_cast<char*>(id->data), id->sz}, size, rank};
    post((*made)->id, rank, "", 0);
    for (size_t peer = 0; peer < size; ++peer) fetch((*made)->id, peer);
    use_nccl();
    return C_SUCCESS;
  };
  table.xccl_destroy_comm = [](C_CCLComm) { return C_SUCCESS; };
  table.xccl_group_start = table.xccl_group_end = [] { return C_SUCCESS; };
}

}  // namespace

// It has no all-to-all, for which Paddle then sends and receives.
void add_collectives(C_DeviceInterface& table) {
  add_communicators(table);
  table.xccl_all_reduce = [](void* in, void* out, size_t count, C_DataType type, C_CCLReduceOp,
                             C_CCLComm comm, C_Stream stream) {
    use_nccl();
    return collect(comm, stream, "all-reduce", in, count * size_of(type),
                   [=](const auto& parts) { reduce(parts, type, 0, count, out); });
  };
  table.xccl_reduce = [](void* in, void* out, size_t count, C_DataType type, C_CCLReduceOp, size_t root,
                         C_CCLComm comm, C_Stream stream) {
    return collect(comm, stream, "reduce", in, count * size_of(type), [=](const auto& parts) {
      if (comm->rank == root) reduce(parts, type, 0, count, out);
    });
  };
  table.xccl_reduce_scatter = [](void* in, void* out, size_t count, C_DataType type, C_CCLReduceOp,
                                 C_CCLComm comm, C_Stream stream) {
    return collect(comm, stream, "reduce-scatter", in, comm->size * count * size_of(type),
                   [=](const auto& parts) { reduce(parts, type, comm->rank * count, count, out); });
  };
  table.xccl_broadcast = [](void* data, size_t count, C_DataType type, size_t root, C_CCLComm comm,
                            C_Stream stream) {
    return collect(comm, stream, "broadcast", data, count * size_of(type),
                   [=](const auto& parts) { std::ranges::copy(parts[root], static_cast<char*>(data)); });
  };
  table.xccl_all_gather = [](void* in, void* out, size_t count, C_DataType type, C_CCLComm comm,
                             C_Stream stream) {
    return collect(comm, stream, "all-gather", in, count * size_of(type), [=](const auto& parts) {
      char* next = static_cast<char*>(out);
      for (const Bytes& part : parts) next = std::ranges::copy(part, next).out;
    });
  };
  table.xccl_send = [](void* data, size_t count, C_DataType type, size_t peer, C_CCLComm comm,
                       C_Stream stream) {
    const size_t size = count * size_of(type);
    enqueue(stream, [=, message = next_transfer(comm, comm->rank, peer, size)] {
      post(message, comm->rank, data, size);
    });
    return C_SUCCESS;
  };
  table.xccl_recv = [](void* data, size_t count, C_DataType type, size_t peer, C_CCLComm comm,
                       C_Stream stream) {
    enqueue(stream, [=, message = next_transfer(comm, peer, comm->rank, count * size_of(type))] {
      std::ranges::copy(fetch(message, peer), static_cast<char*>(data));
    });
    return C_SUCCESS;
  };
}

}  // namespace toy

extern "C" void toy_cut_off() { toy::is_cut_off = true; }
