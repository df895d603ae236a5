// Everything that the job's threads record into. Each part is thread-safe.
#pragma once

#include <functional>

#include "shim/record/creations.h"
#include "shim/record/ring.h"
#include "shim/record/sites.h"

namespace hangtrace {

struct Records {
  Records(live::View file, device::Devices& devices, std::function<void()> on_change,
          std::function<void()> on_last_close)
      : view(file),
        communicators(file, devices),
        links(file),
        creations(communicators, devices, links),
        ring(file),
        sites(file),
        wake_watchdog(std::move(on_change)),
        flush(std::move(on_last_close)) {}

  live::View view;
  Communicators communicators;
  Links links;
  Creations creations;
  Ring ring;
  Sites sites;
  // For what peers should hear of before the next heartbeat. Does not block.
  std::function<void()> wake_watchdog;
  // Waits, with a bound, until the records are in the exchange.
  std::function<void()> flush;
};

}  // namespace hangtrace
