// What any process can tell from its own node: whether it is heard, and which neighbours are not.
#pragma once

#include "dump/protocol/step.h"

namespace hangtrace {

enum class Contact : uint8_t {
  Good,      // its heartbeats arrive, and no reporter has spoken of trouble
  Reported,  // a reporter has lately been seen to have this job's trouble in hand
  Broken,    // its heartbeats do not arrive, or the reporter cannot see the whole job
};

inline bool is_carried(const Relay& relay, Time now, const Periods& periods) noexcept {
  return now - relay.arrived <= periods.stale;
}

inline Contact contact_of(const Relay& relay, Time now, const Periods& periods) noexcept {
  if (relay.half_blind || !is_carried(relay, now, periods)) return Contact::Broken;
  return now - relay.heard < periods.timeout ? Contact::Reported : Contact::Good;
}

// Nothing unless the neighbour is dead or frozen.
inline std::optional<Sighting> sighting_of(const Neighbour& neighbour, Time now,
                                           const Periods& periods) noexcept {
  const Duration since = std::max(now - neighbour.died.value_or(neighbour.pulse), Duration{});
  if (!neighbour.died && (neighbour.ended || since <= periods.stale)) return std::nullopt;
  return Sighting{neighbour.instance(), neighbour.died.has_value(), since, neighbour.pulse};
}

}  // namespace hangtrace
