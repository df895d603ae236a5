// Communicators whose operations ranks have reached in different orders. A mark comes before NCCL's own
// waits, so such operations look as if they were all running, and that would point at the network.
#pragma once

#include "dump/analysis/launches.h"

namespace hangtrace {

struct OrderCycle {
  std::vector<uint32_t> communicators;  // ascending
  std::vector<Order> orders;
  std::vector<uint32_t> ranks;  // that have one of the orders
  bool deadlocks = false;       // for certain
};

// Those that deadlock come first.
std::vector<OrderCycle> find_order_cycles(const Job& job, const Launches& launches);

}  // namespace hangtrace
