#include "shim/watchdog/saver.h"

#include <sys/statvfs.h>

#include "dump/exchange/folder.h"
#include "shim/hardware/gpu_core.h"
#include "shim/stacks/threads.h"

namespace hangtrace {
namespace {

constexpr Duration kCpuWindow = std::chrono::milliseconds(250);
constexpr Duration kHastyCpuWindow = std::chrono::milliseconds(10);

std::string kept_name(const live::Header& header) {
  return live_name(header.pid, header.instance, kHangSuffix);
}

bool has_room_for(size_t bytes) {
  struct statvfs space{};
  return statvfs(live_folder().c_str(), &space) == 0 &&
         (space.f_blocks == 0 || space.f_bavail * space.f_frsize >= bytes + live::kLeftForTheJob);
}

}  // namespace

bool Saver::start(std::function<void()> done) {
  const auto end = [this, done = std::move(done)](Saving how) {
    std::unique_lock lock(mutex_);
    state_ = how;
    lock.unlock();
    ended_.notify_all();
    if (how != Saving::No) done();
  };
  return worker_.start("hangtrace-stack", [this, end] {
    std::unique_lock lock(mutex_);
    std::optional<Task> task = std::exchange(task_, std::nullopt);
    lock.unlock();
    try {
      if (task) end(save(std::move(*task)));
    } catch (...) {
      end(Saving::No);
      throw;
    }
    return std::chrono::hours(24);
  });
}

void Saver::begin(const Save& order, Snapshot snapshot, size_t processes) {
  const std::lock_guard lock(mutex_);
  state_ = Saving::UnderWay;
  task_ = {order, std::move(snapshot), processes};
  worker_.wake();
}

void Saver::wait() {
  std::unique_lock lock(mutex_);
  ended_.wait(lock, [this] { return state_ != Saving::UnderWay; });
}

Saving Saver::take_state() {
  const std::lock_guard lock(mutex_);
  return state_ == Saving::UnderWay ? state_ : std::exchange(state_, Saving::No);
}

std::optional<Snapshot> Saver::last() const {
  const std::lock_guard lock(mutex_);
  return last_;
}

Saving Saver::save(Task task) {
  const live::Header& header = view_.header();
  const Save& order = task.order;
  Snapshot& snapshot = task.snapshot;
  const Duration window = std::min(snapshot.timeout / 32, order.hasty ? kHastyCpuWindow : kCpuWindow);
  const Clock::time_point deadline = Clock::now() + 2 * window;
  health_.ask();
  add_threads(snapshot, window, !order.hasty);
  health_.add_to(snapshot, deadline);
  snapshot.gpu_core = gpu_core_name();
  const Dump dump = Dump::of(snapshot);
  std::unique_lock lock(mutex_);
  last_ = std::move(snapshot);
  lock.unlock();

  Folder folder(live_folder(), [](std::string_view /*text*/) {}, "");
  const auto share = [&](const Encoding& bytes) {
    return bytes.size() <= kMaxDumpSize / (task.processes + 1) && has_room_for(bytes.size()) &&
           folder.write(kept_name(header), bytes);
  };
  const bool shared = live::File::find(header.pid, header.instance) && share(Encoding(dump));
  if (!shared) folder.remove(kept_name(header));
  live::Mailbox& mailbox = live::mailbox_of(view_);
  if (order.asked != 0) mailbox.answered.set(order.asked);
  if (order.round != 0) {
    mailbox.saved_round.set(order.round);
  } else {
    mailbox.kept.add(1);
  }
  return shared ? Saving::Shared : Saving::Unshared;
}

}  // namespace hangtrace
