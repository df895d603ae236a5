#include "shim/paddle/plugin.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "device/gpu.h"
#include "shim/base/output.h"
#include "shim/paddle/wrappers.h"

namespace hangtrace::paddle {
namespace {

constexpr auto kLongestClosing = std::chrono::milliseconds(250);

// These are set before the plugin's first call, and never again.
constinit void* entries[static_cast<size_t>(Entry::query_event) + 1]{};
constinit void* real_begin_capture = nullptr;
constinit char device_type[sizeof(live::DeviceType)]{};
constinit DeviceId device_ids[live::kDevices]{};

constinit std::atomic<bool> closed{false};
constinit std::atomic<uint32_t> calls_under_way{0};

void*& real(Entry entry) { return entries[static_cast<size_t>(entry)]; }

template <class... Arguments>
int invoke(void* function, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

// A call of this library's own.
template <class... Arguments>
bool succeeds(Entry entry, Arguments... arguments) {
  ++calls_under_way;
  const bool succeeded = !closed && invoke(real(entry), arguments...) == kSuccess;
  --calls_under_way;
  return succeeded;
}

// No call may meet the plugin's teardown, and an event that is recorded in a capture would spoil the graph.
void close() noexcept {
  closed = true;
  const auto deadline = std::chrono::steady_clock::now() + kLongestClosing;
  while (calls_under_way != 0 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
}

int finalize() {
  close();
  return invoke(real(Entry::finalize));
}

int deinit_device(DeviceId* device) {
  close();
  return invoke(real(Entry::deinit_device), device);
}

int begin_capture(DeviceId* device, void* stream, int mode) {
  close();
  return invoke(real_begin_capture, device, stream, mode);
}

std::optional<int> current_device() {
  DeviceId device{};
  return succeeds(Entry::get_device, &device) ? std::optional(device.id) : std::nullopt;
}

constexpr device::Plugin kEvents{
    current_device,
    [](int ordinal) { return succeeds(Entry::set_device, &device_ids[ordinal]); },
    [](int ordinal, void** event) { return succeeds(Entry::create_event, &device_ids[ordinal], event); },
    [](int ordinal, void* stream, void* event) {
      return succeeds(Entry::record_event, &device_ids[ordinal], stream, event);
    },
    [](int ordinal, void* event) { return succeeds(Entry::query_event, &device_ids[ordinal], event); },
    [] { return !closed; }};

std::optional<CallSource::Description> describe() {
  const bool has_events =
      std::ranges::all_of(std::initializer_list<Entry>{Entry::set_device, Entry::create_event,
                                                       Entry::record_event, Entry::query_event},
                          [](Entry entry) { return real(entry) != nullptr; });
  return CallSource::Description{0, has_events, "PADDLE_XCCL_", device_type, &kEvents};
}

void warn_of(const Parameters& parameters, std::string_view what) noexcept try {
  static constinit std::atomic<bool> warned{false};
  if (!warned.exchange(true))
    warn(fmt::format("Paddle's device {} {}; it is not traced", parameters.device_type, what));
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the job goes on without the warning.
}

}  // namespace

// A communicator comes only from an id, so none has a parent or has to be asked for its place.
constexpr CallSource kSource{.describe = describe,
                             .reuses_ids = [] { return false; },
                             .device_of = [](Handle /*comm*/) { return current_device(); }};

bool take_plugin(const Parameters& parameters) noexcept {
  if (parameters.table == nullptr || parameters.device_type == nullptr) return false;
  void** table = parameters.table;
  const Layout* layout =
      std::ranges::find(kLayouts, reinterpret_cast<size_t>(table[0]) / sizeof(void*), &Layout::words);
  if (layout == std::end(kLayouts) || parameters.major != kMajor || parameters.minor != kMinor) {
    warn_of(parameters, "has a table of functions that this hangtrace does not know");
    return false;
  }
  if (table[layout->calls] == nullptr || table[static_cast<size_t>(Entry::get_device)] == nullptr)
    return false;
  static constinit std::atomic<bool> taken{false};
  if (taken.exchange(true)) {
    if (std::string_view(parameters.device_type) != device_type)
      warn_of(parameters, "is the second with collectives");
    return false;
  }
  std::copy_n(table, std::size(entries), entries);
  std::string_view(parameters.device_type).copy(device_type, sizeof device_type - 1);
  for (int ordinal = 0; DeviceId& device : device_ids) device.id = ordinal++;
  replace(table[static_cast<size_t>(Entry::finalize)], finalize);
  replace(table[static_cast<size_t>(Entry::deinit_device)], deinit_device);
  if (layout->begin_capture != 0) real_begin_capture = replace(table[layout->begin_capture], begin_capture);
  wrap_calls(table + layout->calls, kSource);
  return true;
}

}  // namespace hangtrace::paddle
