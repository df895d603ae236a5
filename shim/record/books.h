// Everything that the job's threads record into.
#pragma once

#include <functional>

#include "shim/record/births.h"
#include "shim/record/ring.h"
#include "shim/record/sites.h"

namespace hangtrace {

struct Books {
  Books(live::View file, device::Devices& devices, const Queries& queries, std::function<void()> on_change,
        std::function<void()> on_last_close)
      : view(file),
        communicators(file, devices),
        births(communicators, devices, queries),
        ring(file),
        sites(file),
        wake_watchdog(std::move(on_change)),
        flush(std::move(on_last_close)) {}

  live::View view;
  Communicators communicators;
  Births births;
  Ring ring;
  Sites sites;
  // For what peers should hear of before the next heartbeat. Does not block.
  std::function<void()> wake_watchdog;
  // Waits, with a bound, until the records are in the exchange.
  std::function<void()> flush;
};

}  // namespace hangtrace
