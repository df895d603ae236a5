#include "shim/watchdog/proxies.h"

#include <map>

#include "dump/base/clock.h"
#include "shim/stacks/tasks.h"

namespace hangtrace {
namespace {

// A thread as it is now. /proc is asked only where its clock does not tell.
class ProxyThread {
 public:
  explicit ProxyThread(uint32_t id) : id_(id), cpu_time_(read_cpu_time(id)) {}

  [[nodiscard]] uint64_t cpu_time_or(uint64_t last) const { return cpu_time_ ? cpu_time_->count() : last; }
  bool exists() { return cpu_time_ || state() != 0; }
  bool is_runnable() { return state() == 'R'; }

 private:
  char state() {
    return state_ ? *state_ : state_.emplace(read_task_status(id_).value_or(TaskStatus{}).state);
  }

  uint32_t id_;
  std::optional<Duration> cpu_time_;
  std::optional<char> state_;
};

}  // namespace

void Proxies::look() {
  const auto spans_nodes = [](const live::ContextRecord& record) {
    return record.context.get() != 0 && record.one_node.get() == 0;
  };
  if (time_now() < next_look_ ||
      std::ranges::none_of(std::span(table_.contexts, table_.contexts_used.get()), spans_nodes))
    return;
  next_look_ = time_now() + look_period(timeout_) * 7 / 8;
  const uint64_t now = now_ns();
  std::map<uint32_t, ProxyThread> threads;
  for (uint32_t slot = 0; slot < live::kLinks; ++slot) {
    if (table_.keys[slot].get() <= live::kFreeAgain) continue;
    live::LinkRecord& link = table_.links[slot];
    const auto id = static_cast<uint32_t>(link.thread.get());
    if (id == 0) continue;
    ProxyThread& thread = threads.try_emplace(id, id).first->second;
    const uint64_t progress = link.progress();
    const uint64_t expected = link.expected.get();
    const uint64_t cpu_time = thread.cpu_time_or(link.cpu_time.get());
    // On a busy machine one that has work may only have been kept waiting.
    if (progress != link.seen.get() || expected != link.told.get() || cpu_time != link.cpu_time.get() ||
        (link.open.get() != 0 && thread.is_runnable()))
      link.ran.set(now);
    if (progress != link.seen.get()) link.changed.set(now);
    link.seen.set(progress);
    link.told.set(expected);
    link.cpu_time.set(cpu_time);
    link.exited.set(thread.exists() ? 0 : 1);
  }
  table_.sampled.set(now);
}

}  // namespace hangtrace
