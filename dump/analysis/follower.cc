#include "dump/analysis/follower.h"

#include <algorithm>

#include "dump/analysis/chain.h"

namespace hangtrace {

void sort_by_label(std::vector<Culprit>& culprits) {
  std::ranges::stable_sort(culprits, {}, [](const Culprit& culprit) { return culprit.rank.label; });
}

void take_waits(Report& report, Report from) {
  report.waits = std::move(from.waits);
  report.chain = std::move(from.chain);
}

// A silent rank's last heartbeat may show a wait that has ended since. That wait holds nobody up once the
// peers that are heard have finished the operation.
bool Follower::is_bygone(const Launch& launch) {
  const auto is_silent = [&](uint32_t rank) { return job_.process_of(rank).presence == Presence::Silent; };
  const auto others_finished = [&](const Operation* operation) {
    bool any_finished = false;
    for (const Attendee& attendee : launches_.meeting(launch, *operation).attendees) {
      if (attendee.member == nullptr || is_silent(attendee.member->rank)) continue;
      if (attendee.arrival != Arrival::Finished) return false;
      any_finished = true;
    }
    return any_finished;
  };
  return is_silent(launch.rank) && std::ranges::all_of(launch.operations, others_finished);
}

Follower::Roots Follower::find_roots(const std::function<bool(const Launch&)>& is_root) {
  Roots roots;
  Roots plain;
  for (const uint32_t rank : job_.by_label) {
    for (const uint32_t index : launches_.of_rank(rank)) {
      const Launch& launch = launches_[index];
      if (is_root(launch) && launches_.waits(launch) && !is_bygone(launch))
        (job_.snapshot_of(rank).detail ? roots : plain).push_back(index);
    }
  }
  roots.insert(roots.end(), plain.begin(), plain.end());
  return roots;
}

std::optional<Report> Follower::follow(const Roots& roots, bool (*counts)(const Ending&)) {
  if (roots.empty()) return std::nullopt;
  const WaitGraph graph(job_, launches_, roots);
  std::vector<Ending> endings = classify_ends(job_, launches_, graph, roots.size());
  std::erase_if(endings, [&](const Ending& ending) { return counts != nullptr && !counts(ending); });
  if (endings.empty()) return std::nullopt;

  const Ending& gravest = endings.front();
  Report report{gravest.verdict, gravest.cause};
  for (const Ending& ending : endings) {
    // A rank that is busy with other work is not blamed beside one that has stopped.
    const bool blamed = ending.verdict == gravest.verdict && ending.verdict != Verdict::Unknown &&
                        ending.provisional == gravest.provisional && ending.guessed == gravest.guessed;
    std::ranges::copy(ending.culprits, std::back_inserter(blamed ? report.culprits : report.others));
  }
  report.orders = gravest.orders;
  report.guessed = gravest.guessed;
  report.provisional = gravest.provisional || gravest.verdict == Verdict::Unknown;
  sort_by_label(report.culprits);
  sort_by_label(report.others);
  trace_chain(job_, launches_, graph, roots.size(), gravest, report);
  return report;
}

void Follower::widen(Report& report, const Roots& roots) {
  std::optional<Report> wider = follow(roots);
  if (wider && wider->verdict == report.verdict && wider->culprit_ranks() == report.culprit_ranks() &&
      wider->others.size() == report.others.size())
    take_waits(report, std::move(*wider));
}

}  // namespace hangtrace
