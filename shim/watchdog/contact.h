// What a process knows of the exchange.
#pragma once

#include <cstdint>

namespace hangtrace {

enum class Contact : uint8_t {
  Good,      // its heartbeats arrive, and no reporter has spoken of trouble
  Reported,  // a reporter has lately been seen to have this job's trouble in hand
  Broken,    // its heartbeats do not arrive, or the reporter cannot see the whole job
};

}  // namespace hangtrace
