#include "shim/watchdog/neighbours.h"

#include "dump/base/clock.h"
#include "dump/format/periods.h"

namespace hangtrace {

std::optional<Neighbours::News> Neighbours::look_for(ProcessId process, uint32_t round,
                                                     bool even_if_running) {
  const std::optional<live::File> file = live::File::find(process.pid, process.instance);
  if (!file || (!even_if_running && file->held())) return std::nullopt;
  News news{file->read(live::Depth::State)};
  const Snapshot& state = news.snapshot;
  // In another time namespace its pulse means nothing here.
  const Duration silence = state.clock == clock_
                               ? std::max(Duration(static_cast<int64_t>(now_ns())) - state.pulse, Duration{})
                               : Duration{};
  if (state.exited || (!state.gone && silence <= stale_after(state.timeout))) return news;

  news.sighting = Sighting{process.instance, state.gone, silence, state.pulse};
  const uint64_t state_key =
      combine(combine(static_cast<uint64_t>(state.pulse.count()), round), state.gone ? 1 : 0);
  if (std::exchange(salvaged_[process.instance], state_key) == state_key) return news;
  Snapshot full = file->read(live::Depth::Full);
  if (full.gone) exchange_.put(full);
  full.round = round;
  if (round != 0) exchange_.put(full);
  return news;
}

}  // namespace hangtrace
