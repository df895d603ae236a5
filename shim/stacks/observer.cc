#include "shim/stacks/observer.h"

#include <utility>

#include "shim/stacks/python.h"

namespace hangtrace {
namespace {

constexpr size_t kMaxNames = 4096;

}  // namespace

Observer::Glimpse Observer::look(uint32_t thread, bool sample) {
  if (!images_) images_.emplace();
  std::vector<Subject> subjects(1);
  Subject& subject = subjects[0];
  subject.thread = {.id = thread, .ran = true};
  take_backtraces(subjects, *images_, sample);
  // The library may have been loaded since.
  if (subject.trace.stray != 0 && std::exchange(stray_, subject.trace.stray) != subject.trace.stray) {
    images_.emplace();
    names_.clear();
    take_backtraces(subjects, *images_, sample);
  }

  std::vector<Module> modules;
  Glimpse glimpse{{frames_of(subject.trace, *images_, modules), python::frames_of(thread)},
                  conduct_of(subject, *images_),
                  !subject.thread.system_call.empty()};
  const std::vector<uint64_t>& addresses = subject.trace.addresses;
  if (names_.size() > kMaxNames) names_.clear();
  Stack unnamed;
  std::vector<uint64_t> wanted;
  for (size_t i = 0; i < addresses.size(); ++i) {
    if (!names_.try_emplace(addresses[i]).second) continue;
    unnamed.native.push_back(glimpse.stack.native[i]);
    wanted.push_back(addresses[i]);
  }
  name_native_frames({&unnamed}, modules, *images_);
  for (size_t i = 0; i < wanted.size(); ++i) names_[wanted[i]] = std::move(unnamed.native[i].function);
  for (size_t i = 0; i < addresses.size(); ++i) glimpse.stack.native[i].function = names_[addresses[i]];
  return glimpse;
}

}  // namespace hangtrace
