#include "shim/stacks/threads.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <thread>

#include "dump/base/clock.h"
#include "shim/stacks/announced_calls.h"
#include "shim/stacks/children.h"
#include "shim/stacks/peer_waits.h"
#include "shim/stacks/python.h"
#include "shim/stacks/python_values.h"
#include "shim/stacks/tasks.h"

namespace hangtrace {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxThreads = 1024;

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

}  // namespace

void add_threads(Snapshot& snapshot, Duration window, bool with_children) {
  if (!snapshot.detail) snapshot.detail = std::make_shared<Detail>();
  Detail& detail = *snapshot.detail;
  std::vector<Subject> subjects = choose_subjects(driving_threads(snapshot));
  watch(subjects, window);
  const Images images;
  take_backtraces(subjects, images);
  std::map<uint32_t, std::vector<Frame>> python_frames = python::all_threads();

  std::vector<Conduct> conducts;
  std::vector<Stack*> stacks;
  std::vector<std::optional<AnnouncedCall>> calls;
  for (Subject& subject : subjects) {
    Stack& stack = subject.thread.stack;
    const std::optional<AnnouncedCall>& call = calls.emplace_back(announced_call(subject.thread.id));
    if (call && subject.trace.addresses.size() <= 1)
      subject.trace.addresses = {call->function, call->caller - 1};
    stack = {frames_of(subject.trace, images, detail.modules), std::move(python_frames[subject.thread.id])};
    stacks.push_back(&stack);
    if (subject.thread.drives || !stack.python.empty()) conducts.push_back(conduct_of(subject, images));
  }
  for (Site& site : detail.sites) stacks.push_back(&site.stack);
  name_native_frames(stacks, detail.modules, images);
  snapshot.activity = judge_activity(conducts);

  detail.threads.clear();
  bool sleeps = false;  // a thread that drives, for something else than its peers or its GPU
  for (size_t i = 0; i < subjects.size(); ++i) {
    const bool in_cuda = conduct_of(subjects[i], images).in_cuda;
    Thread& thread = detail.threads.emplace_back(std::move(subjects[i].thread));
    if (const auto wait = find_peer_wait(thread.stack); wait && !in_cuda && thread.state != "R")
      thread.waits_in = wait->library;
    if (calls[i]) thread.waits_in = calls[i]->library;
    sleeps = sleeps || (thread.drives && !thread.stack.native.empty() && thread.state != "R" && !in_cuda &&
                        thread.waits_in == Call::Unknown &&
                        (thread.id == snapshot.pid || !thread.stack.python.empty()));
  }
  python::add_values(detail.threads);
  if (sleeps && with_children) add_children(detail, images);
}

}  // namespace hangtrace
