#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "tests/paddle_device/toy.h"

// Streams and events are never freed, since work may be queued for good.
struct C_Stream_st {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<void()>> work;  // the first is running

  [[noreturn]] void serve() {
    for (std::unique_lock lock(mutex);; changed.notify_all()) {
      changed.wait(lock, [&] { return !work.empty(); });
      const std::function<void()> next = work.front();
      lock.unlock();
      next();
      lock.lock();
      work.pop_front();
    }
  }

  void drain() {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return work.empty(); });
  }
};

struct C_Event_st {
  std::atomic<uint64_t> recorded{0};
  std::atomic<uint64_t> fired{0};
};

namespace toy {
namespace {

constexpr size_t kDevices = 4;

std::mutex streams_mutex;
std::vector<C_Stream> streams;
std::atomic<bool> finalized{false};
thread_local int current_device = 0;
const C_DeviceInterface* filled = nullptr;

std::vector<C_Stream> all_streams() {
  const std::lock_guard lock(streams_mutex);
  return streams;
}

template <class... Arguments>
C_Status succeed(Arguments... /*arguments*/) {
  return C_SUCCESS;
}

C_Status create_stream(C_Device /*device*/, C_Stream* made) {
  const std::lock_guard lock(streams_mutex);
  *made = streams.emplace_back(new C_Stream_st);
  std::thread(&C_Stream_st::serve, *made).detach();
  return C_SUCCESS;
}

C_Status query_event(C_Device /*device*/, C_Event event) {
  if (finalized) std::abort();
  if (has_quirk("deaf_to_other_threads") && gettid() != getpid()) return C_FAILED;
  return event->fired >= event->recorded ? C_SUCCESS : C_FAILED;
}

void add_streams(C_DeviceInterface& table) {
  table.create_stream = create_stream;
  table.destroy_stream = succeed;
  table.create_event = [](C_Device, C_Event* made) {
    *made = new C_Event_st;
    return C_SUCCESS;
  };
  table.destroy_event = succeed;
  table.record_event = [](C_Device, C_Stream stream, C_Event event) {
    enqueue(stream, [event, number = ++event->recorded] { event->fired = number; });
    return C_SUCCESS;
  };
  if (!has_quirk("no_query_event")) table.query_event = query_event;
  table.synchronize_event = [](C_Device, C_Event event) {
    wait_until([&] { return event->fired >= event->recorded; });
    return C_SUCCESS;
  };
  table.stream_wait_event = [](C_Device, C_Stream stream, C_Event event) {
    enqueue(stream,
            [event, number = event->recorded.load()] { wait_until([&] { return event->fired >= number; }); });
    return C_SUCCESS;
  };
  table.synchronize_stream = [](C_Device, C_Stream stream) {
    if (stream != nullptr) stream->drain();
    return C_SUCCESS;
  };
  table.synchronize_device = [](C_Device) {
    for (C_Stream stream : all_streams()) stream->drain();
    return C_SUCCESS;
  };
}

void add_memory(C_DeviceInterface& table) {
  table.device_memory_allocate = [](C_Device, void** memory, size_t size) {
    *memory = std::malloc(size);
    return C_SUCCESS;
  };
  table.device_memory_deallocate = succeed;
  table.memory_copy_h2d = table.memory_copy_d2h =
      table.memory_copy_d2d = [](C_Device, void* to, const void* from, size_t size) {
        std::memmove(to, from, size);
        return C_SUCCESS;
      };
  table.async_memory_copy_d2d = [](C_Device, C_Stream stream, void* to, const void* from, size_t size) {
    enqueue(stream, [=] { std::memmove(to, from, size); });
    return C_SUCCESS;
  };
  table.device_memory_stats = [](C_Device, size_t* total, size_t* spare) {
    *total = *spare = size_t{1} << 26;
    return C_SUCCESS;
  };
  table.device_min_chunk_size = [](C_Device, size_t* size) {
    *size = 512;
    return C_SUCCESS;
  };
}

}  // namespace

bool has_quirk(std::string_view name) {
  const char* quirk = std::getenv("TOY_QUIRK");
  return quirk != nullptr && quirk == name;
}

void enqueue(C_Stream stream, std::function<void()> work) {
  const std::lock_guard lock(stream->mutex);
  stream->work.push_back(std::move(work));
  stream->changed.notify_all();
}

void wait_until(const std::function<bool()>& holds) {
  while (!holds()) usleep(1000);
}

}  // namespace toy

// As a kernel that never ends would.
extern "C" void toy_stall() {
  for (C_Stream stream : toy::all_streams())
    toy::enqueue(stream, [] { toy::wait_until([] { return false; }); });
}

extern "C" bool toy_has_all_to_all() { return toy::filled->xccl_all_to_all != nullptr; }

void InitPlugin(CustomRuntimeParams* params) {
  PADDLE_CUSTOM_RUNTIME_CHECK_VERSION(params);
  static char type[] = "toy";
  params->device_type = params->sub_device_type = type;
  C_DeviceInterface& table = *params->interface;
  toy::filled = &table;
  if (toy::has_quirk("other_layout")) table.size += sizeof(void*);
  table.finalize = [] {
    toy::finalized = true;
    return C_SUCCESS;
  };
  table.set_device = [](C_Device device) {
    toy::current_device = device->id;
    return C_SUCCESS;
  };
  table.get_device = [](C_Device device) {
    device->id = toy::current_device;
    return C_SUCCESS;
  };
  table.get_device_count = [](size_t* count) {
    *count = toy::kDevices;
    return C_SUCCESS;
  };
  table.get_device_list = [](size_t* list) {
    for (size_t id = 0; id < toy::kDevices; ++id) list[id] = id;
    return C_SUCCESS;
  };
  toy::add_streams(table);
  toy::add_memory(table);
  toy::add_collectives(table);
}
