#include "tools/inspector/verbs/stragglers/bandwidth.h"

#include "tools/inspector/verbs/stragglers/samples.h"

namespace hangtrace::inspector::stragglers {
namespace {

using Key = std::tuple<Call, uint64_t, int32_t>;
using Times = std::map<Key, std::vector<Seconds>>;

// A rank that only sends may finish while its data is still in a buffer.
bool receives(const Kind& kind, const Sample& sample) {
  return kind.meeting || sample.is_root == (kind.call == Call::Reduce || kind.call == Call::Gather);
}

// In these a late rank may find its data there already, and an early one may be the only one to receive.
bool may_be_buffered(Call call) {
  return traits(call).rooted || call == Call::Recv || call == Call::AlltoAll;
}

// The last rank to arrive does not wait, so its time is the transfer's.
Times transfers_of(const Timings& timings, Communicator& communicator) {
  Times times;
  for_each_position(communicator.collectives, [&](const std::vector<Sample>& samples) {
    const Kind& kind = timings.kinds[samples[0].kind];
    if (kind.call == Call::Unknown || std::ssize(samples) < communicator.members) return;
    Seconds shortest = Seconds::max();
    for (const Sample& sample : samples) {
      if (receives(kind, sample)) shortest = std::min(shortest, sample.time);
    }
    if (shortest != Seconds::max()) times[{kind.call, kind.bytes, communicator.size}].push_back(shortest);
  });
  for (const Sample& sample : communicator.receives)
    times[{Call::Recv, timings.kinds[sample.kind].bytes, communicator.size}].push_back(sample.time);
  return times;
}

}  // namespace

double Bandwidth::bus() const {
  const double others = (ranks - 1.0) / ranks;
  switch (call) {
    case Call::AllReduce:
      return algorithm() * 2 * others;
    case Call::AllGather:
    case Call::ReduceScatter:
    case Call::AlltoAll:
    case Call::Gather:
    case Call::Scatter:
      return algorithm() * others;
    default:
      return algorithm();
  }
}

std::vector<Bandwidth> find_bandwidths(Timings& timings) {
  std::map<Key, Bandwidth> rows;
  Times all;
  for (auto& [id, communicator] : timings.communicators) {
    for (const auto& [key, times] : transfers_of(timings, communicator)) {
      Bandwidth& row = rows[key];
      std::tie(row.call, row.bytes, row.ranks) = key;
      row.approximate =
          row.approximate || communicator.members < communicator.size || may_be_buffered(row.call);
      ++row.communicators;
      if (const Seconds usual = median(times); usual > row.slowest_time) {
        row.slowest = id;
        row.slowest_time = usual;
      }
      all[key].insert(all[key].end(), times.begin(), times.end());
    }
  }
  std::vector<Bandwidth> found;
  for (auto& [key, row] : rows) {
    row.launches = all[key].size();
    row.best = std::ranges::min(all[key]);
    row.time = median(std::move(all[key]));
    found.push_back(row);
  }
  std::ranges::stable_sort(found, std::greater{}, [](const Bandwidth& row) {
    return row.time * static_cast<float>(row.launches) / static_cast<float>(row.communicators);
  });
  return found;
}

}  // namespace hangtrace::inspector::stragglers
