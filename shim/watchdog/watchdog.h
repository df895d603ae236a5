// The background work of a traced process.
#pragma once

#include "device/devices.h"
#include "shim/record/storage.h"
#include "shim/watchdog/liaison.h"
#include "shim/watchdog/speaker.h"
#include "shim/watchdog/worker.h"

namespace hangtrace {

// Three threads, because two of its jobs can block for good: one keeps the pulse and reads only memory, one
// works in the exchange, and one asks CUDA about events.
class Watchdog {
 public:
  Watchdog(const Storage& storage, device::Devices& devices, const Settings& settings);

  void start();
  // Something happened that peers should hear of soon. Does not block.
  void wake() noexcept;
  // The last communicator is gone, and the process may end without running any handler. Waits with a bound.
  void flush();

  // Both wait with a bound, and never for a stuck operation. The first comes before CUDA is torn down; the
  // second as late as possible, since a job can hang in its destructors too.
  void begin_exit(int status) noexcept;
  void finish_exit() noexcept;

 private:
  Duration keep_pulse();
  void poll_events() noexcept;

  const Storage& storage_;
  device::Devices& devices_;
  const Settings& settings_;
  Pulse pulse_;
  Liaison liaison_;
  Speaker speaker_;
  Worker pulse_worker_;
  Worker exchange_worker_;
  Worker event_worker_;
  std::atomic<int> exit_status_{0};
  bool swept_ = false;
};

}  // namespace hangtrace
