#include "shim/stacks/backtraces.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <map>
#include <thread>

#include "dump/base/clock.h"
#include "shim/stacks/modules.h"
#include "shim/stacks/tasks.h"

namespace hangtrace {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxSamplers = 16;  // each locks 68 KB of memory
constexpr int kAttempts = 5;         // at finding a thread asleep
constexpr Duration kRetryPause = 1ms;
constexpr Duration kSampleWait = 50ms;  // a thread that is ready to run may have to wait for a CPU

constinit UnwindLibrary loaded_library;
constinit std::atomic<const UnwindLibrary*> unwind_library = nullptr;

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

Frame frame_at(uint64_t address, const Images& images, std::vector<Module>& modules) {
  const Image* image = images.with_code_at(address);
  if (image == nullptr) return {0, address};
  auto module = std::ranges::find_if(modules, [&](const Module& known) {
    return known.build_id == image->module.build_id && known.path == image->module.path;
  });
  if (module == modules.end()) module = modules.insert(module, image->module);
  return {static_cast<uint32_t>(module - modules.begin() + 1), address - image->bias};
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

void take_backtraces(std::vector<Subject>& subjects, const Images& images, bool sample) {
  Unwinder unwinder(unwind_library.load(std::memory_order_acquire), images);
  std::vector<Subject*> left;
  for (Subject& subject : subjects)
    if (!unwind_sleeper(subject, unwinder)) left.push_back(&subject);

  const bool sampling = sample && !left.empty() && may_sample();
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

std::vector<Frame> frames_of(const Backtrace& trace, const Images& images, std::vector<Module>& modules) {
  std::vector<Frame> frames;
  frames.reserve(trace.addresses.size());
  for (const uint64_t address : trace.addresses) frames.push_back(frame_at(address, images, modules));
  return frames;
}

void name_native_frames(const std::vector<Stack*>& stacks, const std::vector<Module>& modules,
                        const Images& images) {
  std::vector<const Image*> image_of{nullptr};  // by Frame::module
  for (const Module& module : modules) image_of.push_back(images.find(module));
  std::map<const Image*, std::vector<Frame*>> nameless;
  const auto collect = [&](Stack& stack) {
    for (Frame& frame : stack.native) {
      if (frame.function.empty() && frame.module < image_of.size() && image_of[frame.module] != nullptr)
        nameless[image_of[frame.module]].push_back(&frame);
    }
  };
  for (Stack* stack : stacks) collect(*stack);
  for (auto& [image, frames] : nameless) name_functions(*image, std::move(frames));
}

}  // namespace hangtrace
