// The background work of a traced process.
#pragma once

#include "device/devices.h"
#include "shim/record/storage.h"
#include "shim/watchdog/drivers.h"
#include "shim/watchdog/folder_copy.h"
#include "shim/watchdog/line_printer.h"
#include "shim/watchdog/participant.h"
#include "shim/watchdog/proxies.h"

namespace hangtrace {

// Whatever can block for good has a thread of its own: the exchange, a neighbour's end, /proc, stacks, CUDA's
// events, the hardware, and where they are used, the folder beside a store, pruning and the hook. One more
// keeps the pulse, and reads only memory.
class Watchdog {
 public:
  Watchdog(const Storage& storage, const Settings& settings);

  void start();
  // Once, before the first communicator. `last_error` is as for Health.
  void watch(device::Devices& devices, const char* last_error);
  // Something happened that peers should hear of soon. Does not block.
  void wake() noexcept;
  // The last communicator is gone, and the process may end without running any handler. Waits with a bound.
  void flush();

  // Both wait with a bound, and never for a stuck operation. The first comes before CUDA is torn down; the
  // second as late as possible, since a job can hang in its destructors too.
  void begin_exit(int status) noexcept;
  void finish_exit() noexcept;

 private:
  std::unique_ptr<Exchange> make_exchange();
  Duration keep_pulse();
  void warn_of_limits();
  void consider_aborting_alone(bool has_just_spoken);
  [[noreturn]] void abort_process() noexcept;
  void query_events() noexcept;
  // `how` is the exit status, and perhaps live::kTerminated.
  void save_last_dump(uint64_t how) noexcept;

  const Storage& storage_;
  std::atomic<device::Devices*> devices_{nullptr};
  const Settings& settings_;
  live::Mailbox& mailbox_;
  Pulse pulse_;
  Standstill standstill_;
  Drivers drivers_;
  Proxies proxies_;
  Health health_;
  Saver saver_{pulse_.view(), health_};
  Actions actions_;
  std::optional<FolderCopy> folder_copy_;
  std::unique_ptr<Exchange> exchange_;
  Participant participant_;
  LinePrinter line_printer_;
  Worker pulse_worker_;
  Worker exchange_worker_;
  Worker witness_worker_;
  Worker driver_worker_;
  Worker event_worker_;
  Worker prune_worker_;
  std::atomic<int> exit_status_{0};
  enum class LastDump : uint8_t { None, Made, Published };
  std::atomic<LastDump> last_dump_{LastDump::None};
  std::atomic<Time> saw_a_death_{kLongAgo};
  bool has_begun_ = false;
  uint64_t bell_ = 0;
  uint64_t warned_limits_ = 0;
  uint64_t progress_ = 0;
  std::optional<Clock::time_point> abort_alone_at_;
};

}  // namespace hangtrace
