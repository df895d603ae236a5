#include "dump/exchange/errands.h"

namespace hangtrace {
namespace {

Dump assemble(const Publish& publish, uint64_t author, Node& node) {
  Dump dump{.beat = publish.beat, .round_heard = publish.round_heard};
  const auto add = [&](uint64_t instance) {
    std::optional<Snapshot> snapshot =
        publish.round != 0 ? node.saved(instance, publish.round)
                           : node.read(instance, publish.history && instance == author, publish.stacks);
    if (!snapshot) return;
    snapshot->round = publish.round;
    snapshot->cut_off = publish.cut_off;
    dump.snapshots.push_back(std::move(*snapshot));
  };
  add(author);
  std::ranges::for_each(publish.neighbours, add);
  // All ages in a snapshot count back from its pulse.
  Snapshot& own = dump.snapshots.front();
  for (Sighting sighting : publish.sightings) {
    sighting.since += own.pulse - publish.sighted;
    if (sighting.since >= Duration{}) own.sightings.push_back(sighting);
  }
  return dump;
}

}  // namespace

Results run_errands(const Errands& errands, const Input& in, Node& node, Exchange& exchange) {
  uint64_t failures = exchange.failures();
  Results results;
  if (errands.heartbeat) {
    Dump dump = assemble(*errands.heartbeat, in.self.instance(), node);
    results.heartbeat_arrived = exchange.put(dump);
    results.gathered = std::move(dump.snapshots);
  }
  if (!errands.notes.empty()) exchange.put_notes(errands.notes);
  results.failed = exchange.failures() != failures;
  // Whole dumps may find no room where heartbeats still do.
  for (const uint64_t instance : errands.salvage) exchange.put(Dump::of(node.read(instance, true, true)));
  if (errands.saved) results.saved_arrived = exchange.put(assemble(*errands.saved, in.self.instance(), node));
  failures = exchange.failures();
  if (errands.withdraw) exchange.remove(in.dump_name);
  if (!errands.links.empty()) exchange.link(in.home, errands.links);
  if (!errands.notice.empty()) results.notice = exchange.get_note(errands.notice);
  if (!errands.alarm.empty()) results.alarm = exchange.get_note(errands.alarm);
  if (!errands.claim.empty()) results.claimed = exchange.claim(errands.claim);
  if (errands.search) results.names = exchange.list(errands.search->homes, errands.search->communicators);
  results.dumps.resize(errands.dumps.size());
  if (!errands.dumps.empty())
    exchange.get(errands.dumps, errands.want,
                 [&](size_t index, Dump dump) { results.dumps[index] = std::move(dump); });
  results.failed = results.failed || exchange.failures() != failures;

  if (errands.save) {
    exchange.pause();
    results.kept = node.save(*errands.save);
  }
  if (errands.gather) {
    results.gathered = {node.read(in.self.instance(), false, false)};
    for (const Neighbour& neighbour : in.neighbours)
      results.gathered.push_back(node.read(neighbour.instance(), false, false));
  }
  return results;
}

}  // namespace hangtrace
