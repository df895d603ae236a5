#include "shim/watchdog/folder_copy.h"

namespace hangtrace {

bool FolderCopy::start() {
  const auto step = [this] {
    write_waiting();
    return std::chrono::hours(1);
  };
  return worker_.start("hangtrace-dumps", step, [this] { write_waiting(); });
}

void FolderCopy::put(std::string name, std::string bytes) {
  {
    const std::lock_guard lock(mutex_);
    waiting_[std::move(name)] = std::move(bytes);
    complete_ = false;
  }
  worker_.wake();
}

void FolderCopy::write_waiting() {
  std::unique_lock lock(mutex_);
  const std::map<std::string, std::string> taken = std::exchange(waiting_, {});
  if (taken.empty()) return;
  lock.unlock();
  bool all = true;
  for (const auto& [name, bytes] : taken) all = folder_.write(name, bytes) && all;
  lock.lock();
  complete_ = all && waiting_.empty();
}

bool FolderCopy::stop(Clock::time_point deadline) noexcept {
  worker_.stop(deadline);
  const std::lock_guard lock(mutex_);
  return complete_;
}

}  // namespace hangtrace
