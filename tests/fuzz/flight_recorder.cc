// Flight Recorder dumps, as pickles or JSON. Part N is rank N's.
#include <algorithm>

#include "tests/fuzz/judge.h"
#include "tools/inspector/flight_recorder/conversion.h"

namespace hangtrace::fuzz {

void consume(std::string_view input) {
  std::vector<flight_recorder::RankTrace> traces;
  int32_t rank = 0;
  for (const std::string_view part : split(input)) {
    flight_recorder::RankTrace read{rank++, flight_recorder::parse_trace(part)};
    const auto lacks_it = [&](const flight_recorder::Group& group) {
      return group.ranks.content && std::ranges::count(*group.ranks.content, read.rank) == 0;
    };
    // The inspector skips the same files.
    if (flight_recorder::is_trace(part) && std::ranges::none_of(read.trace.groups, lacks_it))
      traces.push_back(std::move(read));
  }
  if (traces.empty()) return;
  std::vector<Snapshot> snapshots;
  for (const flight_recorder::Converted& each : flight_recorder::convert(std::move(traces), 0))
    snapshots.push_back(each.snapshot(Want::Detail));
  judge(snapshots);
}

}  // namespace hangtrace::fuzz
