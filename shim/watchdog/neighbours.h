// Speaks for processes on this machine that cannot speak for themselves.
#pragma once

#include <unordered_map>

#include "dump/exchange/exchange.h"
#include "dump/exchange/notice.h"
#include "dump/live/file.h"

namespace hangtrace {

class Neighbours {
 public:
  struct News {
    Snapshot snapshot;                 // from its live file
    std::optional<Sighting> sighting;  // if it is gone or frozen
  };

  Neighbours(Exchange& exchange, uint64_t clock) : exchange_(exchange), clock_(clock) {}

  // Nothing if the process has no live file here, or is running and `even_if_running` is not set. The dump
  // of one that is gone or frozen is saved for it, once, and again for each `round` that is not 0.
  std::optional<News> look_for(ProcessId process, uint32_t round, bool even_if_running);

 private:
  Exchange& exchange_;
  uint64_t clock_;
  std::unordered_map<uint64_t, uint64_t> salvaged_;  // by instance: what its last saved dump was of
};

}  // namespace hangtrace
