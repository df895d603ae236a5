#include "tools/inspector/verbs/show/show.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "tools/inspector/history/choice.h"
#include "tools/inspector/history/ranks.h"
#include "tools/inspector/input/symbols.h"

namespace hangtrace::inspector::history {
namespace {

std::vector<Standing> standings_of(const Job& job, uint32_t rank, std::optional<uint32_t> only) {
  const Job::Process& process = job.process_of(rank);
  std::vector<Standing> standings;
  for (const uint32_t index : memberships_of(job, rank)) {
    Standing standing{process.communicator_of[index], &process.snapshot->memberships[index], 0, 0};
    if (only.value_or(standing.communicator) != standing.communicator) continue;
    for (const Channel& channel : process.snapshot->channels) {
      if (channel.membership != index) continue;
      if (channel.flow == Flow::Send) standing.sends += channel.issued;
      if (channel.flow == Flow::Recv) standing.receives += channel.issued;
      if (channel.flow != Flow::Collective) continue;
      standing.called = channel.issued;
      standing.finished = channel.blind && !channel.replayed ? std::nullopt : std::optional(channel.finished);
    }
    standings.push_back(standing);
  }
  return standings;
}

// A heartbeat may leave channels out, so they are compared one by one.
uint64_t calls_between(const Snapshot& earlier, const Snapshot& later) {
  const auto key = [](const Snapshot& snapshot, const Channel& channel) {
    const Membership& member = snapshot.memberships[channel.membership];
    return std::tuple(member.id, member.rank, channel.flow, channel.peer);
  };
  std::map<std::tuple<uint64_t, int32_t, Flow, int32_t>, uint64_t> before;
  for (const Channel& channel : earlier.channels) before[key(earlier, channel)] = channel.issued;
  uint64_t calls = 0;
  for (const Channel& channel : later.channels)
    calls += channel.issued - std::min(channel.issued, before[key(later, channel)]);
  return calls;
}

}  // namespace

std::string_view name(MemberState state) {
  constexpr std::string_view kNames[] = {"creating", "ready", "failed", "destroyed", "aborted"};
  const auto index = static_cast<size_t>(state);
  return index < std::size(kNames) ? kNames[index] : "unknown";
}

void show(const ShowOptions& options) {
  Findings findings(options.selection);
  warn_of_skipped(findings.evidence());
  const Choice choice = choose_rank(findings.job(), options.rank, options.communicator);
  load_ranks(findings, choice.ranks);

  const Report& report = findings.job();
  const Job job = options.latest ? newest_job(findings) : reported_job(report);
  const uint32_t rank = find_rank(job, choice.ranks[0]);
  std::optional<uint32_t> only;
  if (options.communicator) only = find_communicator(job, *options.communicator, rank);
  if (only) require_member(job, rank, *only);

  const Snapshot& snapshot = job.snapshot_of(rank);
  const Snapshot& newest = findings.evidence().latest(snapshot);
  Symbols symbols;
  symbols.resolve_sites(snapshot);
  symbols.resolve_threads(snapshot, options.all_stacks);
  const RankView view{options,
                      job,
                      report,
                      timeline_of(job, report, rank, only),
                      choice.reasons[0],
                      standings_of(job, rank, only),
                      newest.pulse - snapshot.pulse,
                      calls_between(snapshot, newest)};
  fmt::print("{}", options.json ? show_json(view) : show_text(view, Paint(stdout)));
}

}  // namespace hangtrace::inspector::history
