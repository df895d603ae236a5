#include "shim/watchdog/folder_copy.h"

namespace hangtrace {

bool FolderCopy::start() {
  const auto step = [this] {
    write_waiting();
    return std::chrono::hours(1);
  };
  return worker_.start("hangtrace-dumps", step, [this] { write_waiting(); });
}

void FolderCopy::put(const Dump& dump) {
  {
    const std::lock_guard lock(mutex_);
    waiting_[file_name(dump.author())] = dump;
    complete_ = false;
  }
  worker_.wake();
}

void FolderCopy::write_waiting() {
  std::unique_lock lock(mutex_);
  const std::map<std::string, Dump> taken = std::exchange(waiting_, {});
  if (taken.empty()) return;
  lock.unlock();
  bool all = true;
  for (const auto& [name, dump] : taken) all = folder_.write(name, Encoding(dump)) && all;
  lock.lock();
  complete_ = all && waiting_.empty();
}

bool FolderCopy::stop(Clock::time_point deadline) noexcept {
  worker_.stop(deadline);
  const std::lock_guard lock(mutex_);
  return complete_;
}

}  // namespace hangtrace
