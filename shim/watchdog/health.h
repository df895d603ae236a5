// Asks the node's hardware how it is, on a thread of its own, since a sick machine may never answer.
#pragma once

#include <map>
#include <optional>

#include "dump/format/snapshot.h"
#include "shim/hardware/infiniband.h"
#include "shim/hardware/nvml.h"
#include "shim/watchdog/worker.h"

namespace hangtrace {

// Thread-safe.
class Health {
 public:
  // `last_error` is where the library keeps the text of its own, or null. Returns false if the hardware is to
  // be asked and no thread can be had.
  bool start(const char* last_error, bool asks_hardware);
  void stop(Clock::time_point deadline) noexcept;

  // Does not block.
  void ask();
  // Waits for the answer until `deadline`, and adds what is known by then.
  void add_to(Snapshot& snapshot, Clock::time_point deadline);

 private:
  // One of the two that are asked in turn.
  struct Part {
    std::string_view name;
    std::vector<Symptom> symptoms;
  };

  void step();

  Worker worker_;
  std::optional<Infiniband> infiniband_;  // these two are the thread's
  std::optional<Nvml> nvml_;

  std::mutex mutex_;
  std::condition_variable answered_;
  const char* last_error_ = nullptr;
  bool runs_ = false;
  bool is_asked_ = false;
  Part ports_{"InfiniBand"};
  Part gpus_{"NVML"};
  const Part* in_hand_ = nullptr;
  Clock::time_point began_;
  std::map<std::string, std::string> nics_;  // by the GPU's uuid
};

}  // namespace hangtrace
