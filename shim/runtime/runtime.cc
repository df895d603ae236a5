#include "shim/runtime/runtime.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "shim/base/keep_errno.h"
#include "shim/base/output.h"
#include "shim/base/standard_error.h"
#include "shim/record/identity.h"
#include "shim/record/recorder.h"
#include "shim/record/storage.h"
#include "shim/watchdog/watchdog.h"

namespace hangtrace {
namespace {

using Action = Request::Action;

constexpr const char* kOutOfMemory = "out of memory; the job runs on untraced";

// Never destroyed: the job may call NCCL from its own static destructors. It takes no lock, which a forked
// child could find held.
const Settings& settings() {
  static constinit std::atomic<const Settings*> read{nullptr};
  const Settings* known = read;
  if (known != nullptr) return *known;
  auto made = std::make_unique<const Settings>(read_settings(environ));
  if (!read.compare_exchange_strong(known, made.get())) return *known;
  known = made.release();
  if (known->enabled) std::ranges::for_each(known->warnings, warn);
  return *known;
}

Settings settings_for(const CallSource::Description& library) {
  Settings fitted = settings();
  if (!library.uses_cuda) fitted.marks = Marks::Off;
  return fitted;
}

device::Options device_options(const Settings& settings) {
  const char* connections = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS");
  const auto warn_once = [](const std::string& text) {
    static std::atomic<bool> warned{false};
    if (!warned.exchange(true)) warn(text);
  };
  return {settings.marks, settings.dependent_launch,
          connections != nullptr && std::strtol(connections, nullptr, 10) < 8, warn_once};
}

// Never destroyed either.
struct Runtime {
  explicit Runtime(const CallSource::Description& library)
      : settings(settings_for(library)),
        settings_prefix(library.settings_prefix),
        storage(settings, library),
        devices(storage.view(), device_options(settings)),
        watchdog(storage, devices, settings),
        records(storage.view(), devices, [this] { watchdog.wake(); }, [this] { watchdog.flush(); }) {}

  const Settings settings;
  const std::string_view settings_prefix;
  Storage storage;
  device::Devices devices;
  Watchdog watchdog;
  Records records;
  pthread_key_t recorders{};
  enum class Stage : uint8_t { Started, Called, Ready };
  std::atomic<Stage> stage{Stage::Started};
};

// The pointer lives in a page that fork wipes, so a child has no runtime, however it was made.
std::atomic<std::atomic<Runtime*>*> runtime_page{nullptr};

// A host's leak checker does not search that page.
[[gnu::used]] Runtime* runtime_for_leak_checkers = nullptr;

Runtime* current_runtime() noexcept {
  const std::atomic<Runtime*>* page = runtime_page.load(std::memory_order_acquire);
  return page != nullptr ? page->load(std::memory_order_acquire) : nullptr;
}

struct ThreadState {
  Recorder* recorder;
  int depth;
  bool inside;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadState this_thread{};

void give_up(const char* reason) noexcept {
  if (switched_off.exchange(true)) return;
  warn(reason);
  // Records that stop halfway would make this rank look guilty.
  if (const Runtime* runtime = current_runtime()) {
    for (live::CommunicatorRecord& record : runtime->storage.view().tables().communicators)
      record.uncounted.set(1);
  }
}

// Handlers run newest first, and CUDA's must come after this one.
void stop_using_cuda(int status, void* /*unused*/) {
  if (Runtime* runtime = current_runtime()) runtime->watchdog.begin_exit(status);
}

[[gnu::destructor]] void stop_watchdog() {
  if (Runtime* runtime = current_runtime()) runtime->watchdog.finish_exit();
}

// Nothing may be thrown through call_once: glibc cleans up there with the system's unwinder, which aborts
// when this library's own has begun the unwinding.
void start_runtime(const CallSource* source) noexcept try {
  note_standard_error();
  const std::optional<CallSource::Description> library = source->describe();
  if (!library) {
    switched_off = true;
    return;
  }
  const auto size = static_cast<size_t>(getpagesize());
  Mapping page(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), size);
  if (!page) throw std::bad_alloc();
  if (madvise(page.get(), size, MADV_WIPEONFORK) != 0) {
    pthread_atfork(nullptr, nullptr, [] {
      if (std::atomic<Runtime*>* own = runtime_page) *own = nullptr;
    });
  }
  auto made = std::make_unique<Runtime>(*library);
  const auto drop_recorder = [](void* recorder) {
    this_thread.recorder = nullptr;
    delete static_cast<Recorder*>(recorder);
  };
  if (pthread_key_create(&made->recorders, drop_recorder) != 0) throw std::bad_alloc();
  Runtime* runtime = runtime_for_leak_checkers = made.release();
  runtime_page = new (page.release()) std::atomic<Runtime*>(runtime);
  on_exit(stop_using_cuda, nullptr);
  runtime->watchdog.start();
} catch (...) {
  give_up(kOutOfMemory);
}

// While the first communicator is made, CUDA registers its exit handlers and NCCL loads its configuration
// files into the environment. That is over when the call or its group returns or, if it does not block,
// later.
void follow_start_up(Runtime& runtime) {
  const auto stage = runtime.records.creations.any_ready() ? Runtime::Stage::Ready : Runtime::Stage::Called;
  auto seen = runtime.stage.load(std::memory_order_relaxed);
  if (seen >= stage || !runtime.stage.compare_exchange_strong(seen, stage)) return;
  on_exit(stop_using_cuda, nullptr);
  // Not sooner: one of NCCL's threads could be changing the environment.
  if (stage == Runtime::Stage::Ready) note_settings(runtime.storage.view().header(), runtime.settings_prefix);
}

Recorder* this_threads_recorder(const Request& request) {
  Runtime* runtime = current_runtime();
  if (runtime == nullptr && request.action == Action::Create && is_enabled()) {
    static std::once_flag once;
    std::call_once(once, start_runtime, request.source);
    runtime = switched_off ? nullptr : current_runtime();
  }
  if (runtime == nullptr) return nullptr;
  if (this_thread.recorder == nullptr) {
    this_thread.recorder = new Recorder(runtime->records, static_cast<uint32_t>(syscall(SYS_gettid)));
    pthread_setspecific(runtime->recorders, this_thread.recorder);
  }
  return this_thread.recorder;
}

}  // namespace

constinit std::atomic<bool> switched_off{false};

bool is_enabled() noexcept try {
  if (!settings().enabled) switched_off = true;
  return !switched_off;
} catch (...) {
  return false;
}

TracedCall::TracedCall(const Request& request, const Caller& caller) noexcept : request_(request) {
  ThreadState& thread = this_thread;
  if (thread.inside) return;
  thread.inside = outermost_ = true;
  if (request.action == Action::GroupStart) {
    ++thread.depth;
    return;
  }
  if (request.action == Action::GroupEnd || request.action == Action::GroupDiscard)
    thread.depth = std::max(thread.depth - 1, 0);
  const KeepErrno keep;
  try {
    recorder_ = this_threads_recorder(request);
    if (recorder_ != nullptr) recorder_->before(request, caller, thread.depth);
  } catch (...) {
    recorder_ = nullptr;
    give_up(kOutOfMemory);
  }
}

void TracedCall::finish(Result result) noexcept {
  if (recorder_ == nullptr) return;
  const KeepErrno keep;
  try {
    recorder_->after(request_, result, this_thread.depth);
    if (Runtime* runtime = current_runtime(); runtime != nullptr && this_thread.depth == 0)
      follow_start_up(*runtime);
  } catch (...) {
    give_up(kOutOfMemory);
  }
}

TracedCall::~TracedCall() {
  if (outermost_) this_thread.inside = false;
}

}  // namespace hangtrace
