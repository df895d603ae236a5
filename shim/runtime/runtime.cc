#include "shim/runtime/runtime.h"

#include <fmt/format.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <set>

#include "dump/format/names.h"
#include "shim/base/keep_errno.h"
#include "shim/base/output.h"
#include "shim/base/standard_error.h"
#include "shim/hardware/gpu_core.h"
#include "shim/record/identity.h"
#include "shim/record/launcher.h"
#include "shim/record/recorder.h"
#include "shim/record/storage.h"
#include "shim/runtime/ranks.h"
#include "shim/stacks/python.h"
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
  if (!library.has_marks) fitted.marks = Marks::Off;
  return fitted;
}

device::Options device_options(const Settings& settings, const device::Plugin* plugin) {
  const char* connections = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS");
  const auto warn_once = [](const std::string& text) {
    static std::atomic<bool> warned{false};
    if (!warned.exchange(true)) warn(text);
  };
  return {settings.marks, settings.dependent_launch,
          connections != nullptr && std::strtol(connections, nullptr, 10) < 8, warn_once, plugin};
}

// All that a runtime takes from the environment, which a job may change until it creates a communicator.
std::string premises_of(const Settings& settings) {
  const Placement placement = read_placement(environ);
  std::string text = fmt::format("{} {} {} {} {}", static_cast<int>(settings.marks), placement.rank,
                                 placement.size, placement.job_name,
                                 absolute_path(settings.folder.empty() ? default_folder() : settings.folder));
  std::set<std::string_view> entries;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) entries.emplace(*entry);
  for (const std::string_view entry : entries) {
    if (entry.starts_with("HANGTRACE_") || entry.starts_with("SSL_CERT_")) text.append(" ").append(entry);
  }
  return text;
}

// Never destroyed either.
struct Runtime {
  explicit Runtime(Settings given)
      : settings(std::move(given)), storage(settings), watchdog(storage, settings) {}

  // What needs the library, or CUDA.
  struct Tracing {
    Tracing(Runtime& runtime, const CallSource* calls, const CallSource::Description& library)
        : source(calls),
          settings_prefix(library.settings_prefix),
          devices(runtime.storage.view(), device_options(runtime.settings, library.plugin)),
          records(
              runtime.storage.view(), devices, [&runtime] { runtime.watchdog.wake(); },
              [&runtime] { runtime.watchdog.flush(); }) {}

    const CallSource* source;
    const std::string_view settings_prefix;
    device::Devices devices;
    Records records;
    pthread_key_t recorders{};
  };

  const Settings settings;
  const std::string premises = premises_of(settings);
  Storage storage;
  Watchdog watchdog;
  std::optional<Tracing> tracing;
  enum class Stage : uint8_t { Waiting, Started, Called, Ready };
  std::atomic<Stage> stage{Stage::Waiting};
};

// The pointer lives in a page that fork wipes, so a child has no runtime, however it was made.
std::atomic<std::atomic<Runtime*>*> runtime_page{nullptr};

// A host's leak checker does not search that page.
[[gnu::used]] Runtime* runtimes_for_leak_checkers[2] = {};

// A forked child inherits both, so it is never woken early, and is traced only if its parent had no
// communicator.
constinit std::once_flag woken;
constinit std::once_flag traced;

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

Runtime& start_runtime(Settings settings, uint64_t launch) {
  const auto size = static_cast<size_t>(getpagesize());
  Mapping page(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), size);
  if (!page) throw std::bad_alloc();
  if (madvise(page.get(), size, MADV_WIPEONFORK) != 0) {
    pthread_atfork(nullptr, nullptr, [] {
      if (std::atomic<Runtime*>* own = runtime_page) *own = nullptr;
    });
  }
  auto* runtime = new Runtime(std::move(settings));
  runtimes_for_leak_checkers[runtimes_for_leak_checkers[0] != nullptr ? 1 : 0] = runtime;
  runtime->storage.view().header().launch.set(launch);
  runtime_page = new (page.release()) std::atomic<Runtime*>(runtime);
  on_exit(stop_using_cuda, nullptr);
  runtime->watchdog.start();
  return *runtime;
}

// Nothing may be thrown through call_once: glibc cleans up there with the system's unwinder, which aborts
// when this library's own has begun the unwinding.
void start_early(uint64_t launch) noexcept try {
  Settings early = read_settings(environ);
  if (!early.enabled || is_launcher_or_helper()) return;
  note_standard_error();
  start_runtime(std::move(early), launch);
} catch (...) {  // NOLINT(bugprone-empty-catch): the first communicator tries again.
}

// Of the runtime that was woken early, if any was. Returns whether it was known by its launcher's job.
bool stop_early(Runtime* early) {
  if (early == nullptr) return false;
  live::Word& launch = early->storage.view().header().launch;
  const bool was_a_rank = launch.get() != 0;
  launch.set(0);
  *runtime_page = nullptr;
  early->watchdog.finish_exit();
  return was_a_rank;
}

void start_tracing(const CallSource* source) noexcept try {
  std::call_once(woken, [] {});
  note_standard_error();
  Runtime* runtime = current_runtime();
  const std::optional<CallSource::Description> library = is_enabled() ? source->describe() : std::nullopt;
  if (!library) {
    switched_off = true;
    stop_early(runtime);
    return;
  }
  Settings fitted = settings_for(*library);
  if (runtime == nullptr || runtime->premises != premises_of(fitted))
    runtime = &start_runtime(std::move(fitted), stop_early(runtime) ? read_rank(environ).launch : 0);
  describe_library(runtime->storage.view().header(), *library);
  Runtime::Tracing& tracing = runtime->tracing.emplace(*runtime, source, *library);
  const auto drop_recorder = [](void* recorder) {
    this_thread.recorder = nullptr;
    delete static_cast<Recorder*>(recorder);
  };
  if (pthread_key_create(&tracing.recorders, drop_recorder) != 0) throw std::bad_alloc();
  runtime->watchdog.watch(tracing.devices, library->last_error);
  runtime->stage = Runtime::Stage::Started;
} catch (...) {
  give_up(kOutOfMemory);
}

// While the first communicator is made, CUDA registers its exit handlers and NCCL loads its configuration
// files into the environment. That is over when the call or its group returns or, if it does not block,
// later.
void follow_start_up(Runtime& runtime) {
  const auto stage =
      runtime.tracing->records.creations.any_ready() ? Runtime::Stage::Ready : Runtime::Stage::Called;
  auto seen = runtime.stage.load(std::memory_order_relaxed);
  if (seen >= stage || !runtime.stage.compare_exchange_strong(seen, stage)) return;
  on_exit(stop_using_cuda, nullptr);
  if (stage != Runtime::Stage::Ready) return;
  live::Header& header = runtime.storage.view().header();
  // Not sooner: one of NCCL's threads could be changing the environment.
  note_settings(header, runtime.tracing->settings_prefix);
  if (header.launch.get() == 0) return;
  header.launch.set(0);
  runtime.watchdog.wake();
}

Runtime* tracing_runtime() noexcept {
  Runtime* runtime = current_runtime();
  return runtime != nullptr && runtime->stage.load(std::memory_order_acquire) != Runtime::Stage::Waiting
             ? runtime
             : nullptr;
}

Recorder* this_threads_recorder(const Request& request) {
  Runtime* runtime = tracing_runtime();
  if (runtime == nullptr && request.action == Action::Create) {
    std::call_once(traced, start_tracing, request.source);
    runtime = switched_off ? nullptr : tracing_runtime();
  }
  if (runtime == nullptr || runtime->tracing->source != request.source) return nullptr;
  if (this_thread.recorder == nullptr) {
    this_thread.recorder =
        new Recorder(runtime->tracing->records, static_cast<uint32_t>(syscall(SYS_gettid)));
    pthread_setspecific(runtime->tracing->recorders, this_thread.recorder);
  }
  return this_thread.recorder;
}

// A program that is linked with NCCL has it from the start.
[[gnu::constructor]] void wake_at_load() try {
  const KeepErrno keep;
  if (std::getenv("HANGTRACE_GPU_CORE") != nullptr) prepare_gpu_core(read_settings(environ));
  wake_if_a_rank();
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the first communicator warns of it.
}

}  // namespace

constinit std::atomic<bool> switched_off{false};

bool is_enabled() noexcept try {
  if (!settings().enabled) {
    switched_off = true;
    // It may have been woken before the job turned tracing off, and then falls silent.
    if (const Runtime* early = current_runtime()) early->storage.view().header().launch.set(0);
  }
  return !switched_off;
} catch (...) {
  return false;
}

bool counts_links() noexcept { return settings().links; }

Links* traced_links() noexcept {
  Runtime* runtime = tracing_runtime();
  return runtime != nullptr ? &runtime->tracing->records.links : nullptr;
}

void wake_if_a_rank(bool uses_nccl) noexcept {
  static constinit std::atomic<bool> decided{false};
  if (decided || passes_through()) return;
  const KeepErrno keep;
  const Placement placement = read_rank(environ);
  if (placement.launch == 0 || placement.rank >= placement.size || !(uses_nccl || has_loaded_a_framework()) ||
      decided.exchange(true))
    return;
  python::attach();
  std::call_once(woken, start_early, placement.launch);
}

TracedCall::TracedCall(const Request& request, const Caller& caller) noexcept : request_(request) {
  ThreadState& thread = this_thread;
  const Runtime* runtime = tracing_runtime();
  if (thread.inside || (runtime != nullptr && runtime->tracing->source != request.source)) return;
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
