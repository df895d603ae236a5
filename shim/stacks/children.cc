#include "shim/stacks/children.h"

#include <algorithm>
#include <map>

#include "shim/base/process_status.h"
#include "shim/stacks/backtraces.h"
#include "shim/stacks/memory.h"
#include "shim/stacks/python.h"
#include "shim/stacks/tasks.h"

namespace hangtrace {
namespace {

constexpr size_t kMaxChildren = 64;

bool has_threads_of_ours() {
  return std::ranges::any_of(list_tasks(), [](uint32_t id) {
    return read_task_status(id).value_or(TaskStatus()).name.starts_with("hangtrace-");
  });
}

// A child that was started afresh has the same interpreter at another address.
std::vector<Frame> python_frames_of(uint32_t process, const Images& own, const Images& theirs) {
  const Image* here = own.around(python::address());
  const Image* there = here != nullptr ? theirs.find(here->module) : nullptr;
  return there != nullptr ? python::frames_of(process, there->bias - here->bias) : std::vector<Frame>();
}

// Returns whether it is one to add.
bool add_child(uint32_t process, Detail& detail, const Images& own) {
  const Inspection inspection(static_cast<pid_t>(process));
  const std::optional<TaskStatus> status = read_task_status(process);
  if (!status || status->state == 'Z' || has_threads_of_ours()) return false;
  const Images images;
  std::vector<Subject> subjects(1);
  subjects[0].thread = {.id = process,
                        .name = status->name,
                        .state = {status->state},
                        .ran = status->state == 'R',
                        .child = true};
  take_backtraces(subjects, images);
  Thread& thread = detail.threads.emplace_back(std::move(subjects[0].thread));
  thread.stack = {frames_of(subjects[0].trace, images, detail.modules),
                  python_frames_of(process, own, images)};
  name_native_frames({&thread.stack}, detail.modules, images);
  return true;
}

}  // namespace

void add_children(Detail& detail, const Images& own) {
  std::multimap<uint64_t, uint32_t> by_parent;
  for (const uint32_t process : list_processes())
    by_parent.emplace(ProcessStatus(std::to_string(process)).parent, process);
  std::vector<uint32_t> family{static_cast<uint32_t>(getpid())};
  for (size_t next = 0; next < family.size(); ++next) {
    for (auto [child, end] = by_parent.equal_range(family[next]);
         child != end && family.size() <= kMaxChildren; ++child) {
      if (add_child(child->second, detail, own)) family.push_back(child->second);
    }
  }
}

}  // namespace hangtrace
