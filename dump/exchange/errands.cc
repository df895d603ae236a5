#include "dump/exchange/errands.h"

#include "dump/store/shorten.h"

namespace hangtrace {
namespace {

Dump assemble(const Publish& publish, uint64_t author, Node& node) {
  Dump dump{.beat = publish.beat, .round_heard = publish.round_heard};
  const auto add = [&](uint64_t instance) {
    std::optional<Snapshot> snapshot =
        publish.round != 0
            ? node.saved(instance, publish.round)
            : node.read(instance, publish.history && instance == author, publish.stacks || publish.kept);
    if (!snapshot) return;
    snapshot->round = publish.round;
    // Nobody has asked for these, and a job may stand still in every step.
    if (publish.kept && !publish.history) *snapshot = store::shortened(*snapshot);
    snapshot->kept = publish.kept;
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
  // A write is two calls in a folder.
  const size_t writes = errands.notes.size() + errands.salvage.size() + (errands.heartbeat ? 1 : 0) +
                        (errands.saved ? 1 : 0) + (errands.kept ? 1 : 0);
  const size_t notices = (errands.notice.empty() ? 0 : 1) + (errands.replaced.empty() ? 0 : 1);
  Results results{.calls = 2 * (writes + notices) + errands.dumps.size()};
  if (errands.heartbeat) {
    Dump dump = assemble(*errands.heartbeat, in.self.instance(), node);
    results.heartbeat_arrived = exchange.put(dump);
    results.gathered = std::move(dump.snapshots);
  }
  if (!errands.replaced.empty()) results.replaced = exchange.get_note(errands.replaced);
  if (!errands.notes.empty()) exchange.put_notes(errands.notes);
  results.failed = exchange.failures() != failures;
  // Whole dumps may find no room where heartbeats still do.
  for (const uint64_t instance : errands.salvage) exchange.put(Dump::of(node.read(instance, true, true)));
  if (errands.saved) results.saved_arrived = exchange.put(assemble(*errands.saved, in.self.instance(), node));
  if (errands.kept) exchange.put(assemble(*errands.kept, in.self.instance(), node));
  failures = exchange.failures();
  for (const std::string& name : errands.withdraw) exchange.remove(name);
  if (!errands.links.empty()) exchange.link(in.home, errands.links);
  if (!errands.notice.empty()) results.notice = exchange.get_note(errands.notice);
  if (!errands.alarm.empty()) results.alarm = exchange.get_note(errands.alarm);
  if (!errands.ask.empty()) results.ask = exchange.get_note(errands.ask);
  if (!errands.claim.empty()) results.claimed = exchange.claim(errands.claim);
  if (errands.search) results.names = exchange.list(errands.search->homes, errands.search->communicators);
  results.dumps.resize(errands.dumps.size());
  if (!errands.dumps.empty())
    exchange.get(errands.dumps, errands.want,
                 [&](size_t index, Dump dump) { results.dumps[index] = std::move(dump); });
  results.failed = results.failed || exchange.failures() != failures;

  if (errands.gather) {
    results.gathered = {node.read(in.self.instance(), false, false)};
    for (const Neighbour& neighbour : in.neighbours)
      results.gathered.push_back(node.read(neighbour.instance(), false, false));
  }
  return results;
}

}  // namespace hangtrace
