// Copies dumps to HANGTRACE_DIR while ranks meet in a store, so that evidence outlives either.
#pragma once

#include <map>

#include "dump/exchange/folder.h"
#include "shim/base/output.h"
#include "shim/watchdog/worker.h"

namespace hangtrace {

// Thread-safe. It writes from a thread of its own, because the folder may be what hung.
class FolderCopy {
 public:
  explicit FolderCopy(const std::string& path) : folder_(path, warn, "dumps go to the store alone") {}

  // Returns false if no thread can be had.
  bool start();
  // Never blocks. It replaces a dump of the same name that still waits its turn. The detail is
  // shared, so it must not change.
  void put(const Dump& dump);
  // Returns whether the last of everything was written by `deadline`.
  bool stop(Clock::time_point deadline) noexcept;

 private:
  void write_waiting();

  Folder folder_;
  Worker worker_;
  std::mutex mutex_;
  std::map<std::string, Dump> waiting_;  // by name
  bool complete_ = false;
};

}  // namespace hangtrace
