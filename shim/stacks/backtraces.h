// The native stacks of threads that go on running or sleeping meanwhile.
#pragma once

#include "shim/stacks/activity.h"
#include "shim/stacks/sampler.h"

namespace hangtrace {

// Loads what the rest needs. It asks the loader, so it is for one of the job's own threads.
void prepare_for_stacks() noexcept;

struct Subject {
  Thread thread;
  Duration cpu_time{};
  Backtrace trace;
  std::optional<Sampler> sampler;
};

// Sets each one's trace and system call. A thread that is never found asleep has none, unless `sample` is
// set, it is known to have run, and the kernel allows that.
void take_backtraces(std::vector<Subject>& subjects, const Images& images, bool sample = true);

Conduct conduct_of(const Subject& subject, const Images& images);

// They have no names yet, and refer to `modules`, which grows.
std::vector<Frame> frames_of(const Backtrace& trace, const Images& images, std::vector<Module>& modules);
void name_native_frames(const std::vector<Stack*>& stacks, const std::vector<Module>& modules,
                        const Images& images);

}  // namespace hangtrace
