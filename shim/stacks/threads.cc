#include "shim/stacks/threads.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <set>
#include <thread>

#include "dump/base/clock.h"
#include "shim/stacks/activity.h"
#include "shim/stacks/modules.h"
#include "shim/stacks/python.h"
#include "shim/stacks/sampler.h"
#include "shim/stacks/tasks.h"

namespace hangtrace {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxThreads = 1024;
constexpr size_t kMaxSamplers = 16;  // each locks 68 KB of memory
constexpr int kAttempts = 5;         // at finding a thread asleep
constexpr Duration kRetryPause = 1ms;
constexpr Duration kSampleWait = 50ms;  // a thread that is ready to run may have to wait for a CPU

constinit UnwindLibrary loaded_library;
constinit std::atomic<const UnwindLibrary*> unwind_library = nullptr;

struct Subject {
  Thread thread;
  Duration cpu_time{};
  Backtrace trace;
  std::optional<Sampler> sampler;
};

std::set<uint32_t> driving_threads(const Snapshot& snapshot) {
  std::set<uint32_t> ids{static_cast<uint32_t>(getpid())};
  for (const Membership& membership : snapshot.memberships) ids.insert(membership.thread);
  for (const Operation& operation : snapshot.pending) ids.insert(operation.thread);
  for (const Operation& operation : snapshot.detail->history) ids.insert(operation.thread);
  return ids;
}

// Those that drive come first, so that every limit spares them.
std::vector<Subject> choose_subjects(const std::set<uint32_t>& driving) {
  std::vector<uint32_t> ids = list_tasks();
  std::erase(ids, static_cast<uint32_t>(syscall(SYS_gettid)));
  std::ranges::sort(ids, {}, [&](uint32_t id) { return std::pair(!driving.contains(id), id); });
  std::vector<Subject> subjects;
  for (const uint32_t id : ids) {
    if (subjects.size() == kMaxThreads) break;
    const std::optional<TaskStatus> status = read_task_status(id);
    if (!status || status->name.starts_with("hangtrace-")) continue;
    subjects.push_back({{.id = id, .ran = status->state == 'R', .drives = driving.contains(id)}});
  }
  return subjects;
}

// Drops the threads that end meanwhile.
void watch(std::vector<Subject>& subjects, Duration window) {
  const auto start = Clock::now();
  for (Subject& subject : subjects) subject.cpu_time = read_cpu_time(subject.thread.id).value_or(0ns);
  std::this_thread::sleep_for(window);
  for (Subject& subject : subjects)
    subject.cpu_time = read_cpu_time(subject.thread.id).value_or(subject.cpu_time) - subject.cpu_time;
  const Duration elapsed = std::max<Duration>(Clock::now() - start, 1ns);

  for (Subject& subject : subjects) {
    Thread& thread = subject.thread;
    const std::optional<TaskStatus> status = read_task_status(thread.id);
    if (!status || status->state == 'Z' || status->state == 'X') continue;
    thread.name = status->name;
    thread.state = std::string(1, status->state);
    thread.ran = thread.ran || status->state == 'R' || subject.cpu_time != 0ns;
    thread.cpu_percent = std::clamp<int64_t>((100 * subject.cpu_time + elapsed / 2) / elapsed, 0, 100);
  }
  std::erase_if(subjects, [](const Subject& subject) { return subject.thread.state.empty(); });
}

// Fails if the thread is running, or runs while its stack is read.
bool unwind_sleeper(Subject& subject, Unwinder& unwinder) {
  const uint32_t id = subject.thread.id;
  const std::optional<Duration> cpu_time = read_cpu_time(id);
  const std::optional<RestingPlace> place = read_resting_place(id);
  if (!place) return false;
  Backtrace trace = unwinder.unwind({place->pc, place->sp});
  if (read_resting_place(id) != place || read_cpu_time(id) != cpu_time) {
    subject.thread.ran = true;
    return false;
  }
  subject.trace = std::move(trace);
  subject.thread.system_call = system_call_name(place->system_call);
  return true;
}

bool unwind_sample(Subject& subject, Unwinder& unwinder) {
  const std::optional<ThreadContext> context = subject.sampler ? subject.sampler->take() : std::nullopt;
  if (!context) return false;
  subject.trace = unwinder.unwind(*context);
  subject.thread.ran = true;
  return true;
}

void take_backtraces(std::vector<Subject>& subjects, const Images& images) {
  Unwinder unwinder(unwind_library.load(std::memory_order_acquire), images);
  std::vector<Subject*> left;
  for (Subject& subject : subjects)
    if (!unwind_sleeper(subject, unwinder)) left.push_back(&subject);

  const bool sampling = !left.empty() && may_sample();
  std::optional<Clock::time_point> deadline;
  for (int attempt = 1; !left.empty(); ++attempt) {
    size_t samplers = 0;
    for (Subject* subject : left) {
      if (!sampling || samplers == kMaxSamplers) break;
      if (!subject->sampler && subject->thread.ran) subject->sampler = Sampler::start(subject->thread.id);
      if (subject->sampler) ++samplers;
    }
    // Counted from here, because the kernel takes its time over the first event on a machine.
    if (!deadline) deadline = Clock::now() + kSampleWait;
    std::this_thread::sleep_for(kRetryPause);
    std::erase_if(left, [&](Subject* subject) {
      const bool done = unwind_sample(*subject, unwinder) || unwind_sleeper(*subject, unwinder);
      if (done) subject->sampler.reset();
      return done;
    });
    if (Clock::now() >= *deadline || (samplers == 0 && attempt >= kAttempts)) break;
  }
  for (Subject* subject : left) subject->sampler.reset();
}

Conduct conduct_of(const Subject& subject, const Images& images) {
  Conduct conduct{subject.thread.ran, subject.trace.addresses.size(), subject.trace.whole};
  for (const uint64_t address : subject.trace.addresses) {
    const Image* image = images.with_code_at(address);
    if (image == nullptr || image->main) continue;
    const Library library = classify_library(image->module.path);
    conduct.in_framework = conduct.in_framework || library == Library::Framework;
    conduct.in_cuda = conduct.in_cuda || library == Library::Cuda;
  }
  return conduct;
}

Frame frame_at(uint64_t address, const Images& images, std::vector<Module>& modules) {
  const Image* image = images.with_code_at(address);
  if (image == nullptr) return {0, address};
  auto module = std::ranges::find_if(modules, [&](const Module& known) {
    return known.build_id == image->module.build_id && known.path == image->module.path;
  });
  if (module == modules.end()) module = modules.insert(module, image->module);
  return {static_cast<uint32_t>(module - modules.begin() + 1), address - image->bias};
}

void name_native_frames(Detail& detail, const Images& images) {
  std::vector<const Image*> image_of{nullptr};  // by Frame::module
  for (const Module& module : detail.modules) image_of.push_back(images.find(module));
  std::map<const Image*, std::vector<Frame*>> nameless;
  const auto collect = [&](Stack& stack) {
    for (Frame& frame : stack.native) {
      if (frame.function.empty() && frame.module < image_of.size() && image_of[frame.module] != nullptr)
        nameless[image_of[frame.module]].push_back(&frame);
    }
  };
  for (Thread& thread : detail.threads) collect(thread.stack);
  for (Site& site : detail.sites) collect(site.stack);
  for (auto& [image, frames] : nameless) name_functions(*image, std::move(frames));
}

std::optional<UnwindLibrary> load_installed_copy() {
  const auto self = find_loaded_module(reinterpret_cast<uint64_t>(&load_installed_copy));
  if (!self) return std::nullopt;
  return load_unwind_library(self->path.substr(0, self->path.rfind('/') + 1) + "hangtrace/");
}

}  // namespace

void prepare_for_stacks() noexcept {
  static constinit std::atomic<bool> tried = false;
  if (tried.exchange(true)) return;
  const int saved_errno = errno;
  try {
    std::optional<UnwindLibrary> library = load_unwind_library("");
    if (!library) library = load_installed_copy();
    if (library) {
      loaded_library = *library;
      unwind_library.store(&loaded_library, std::memory_order_release);
    }
  } catch (const std::exception&) {
    // Stacks then have their top frame alone.
  }
  errno = saved_errno;
}

void add_threads(Snapshot& snapshot, Duration window) {
  if (!snapshot.detail) snapshot.detail = std::make_shared<Detail>();
  Detail& detail = *snapshot.detail;
  std::vector<Subject> subjects = choose_subjects(driving_threads(snapshot));
  watch(subjects, window);
  const Images images;
  take_backtraces(subjects, images);
  std::map<uint32_t, std::vector<Frame>> python_frames = python::all_threads();

  std::vector<Conduct> conducts;
  detail.threads.clear();
  for (Subject& subject : subjects) {
    Stack& stack = subject.thread.stack;
    stack.python = std::move(python_frames[subject.thread.id]);
    for (const uint64_t address : subject.trace.addresses)
      stack.native.push_back(frame_at(address, images, detail.modules));
    if (subject.thread.drives || !stack.python.empty()) conducts.push_back(conduct_of(subject, images));
    detail.threads.push_back(std::move(subject.thread));
  }
  snapshot.activity = judge_activity(conducts);
  name_native_frames(detail, images);
}

}  // namespace hangtrace
