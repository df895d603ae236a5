#include "tools/inspector/history/timeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "dump/report/sources.h"
#include "dump/report/words.h"
#include "tools/inspector/history/ranks.h"

namespace hangtrace::inspector::history {
namespace {

Progress progress_of(const Snapshot& snapshot, const Operation& operation) {
  if (operation.aborted) return Progress::Aborted;
  switch (operation.host) {
    case HostState::Failed:
      return Progress::Failed;
    case HostState::Entered:
      return Progress::InCall;
    case HostState::Detached:
      return Progress::Unpolled;
    case HostState::Returned:
      break;
  }
  if (on_host(snapshot.channels[operation.channel].flow) || operation.gpu == GpuState::Finished)
    return Progress::Finished;
  if (operation.gpu == GpuState::Unknown)
    return snapshot.is_unfinished(operation) ? Progress::Unfinished : Progress::Called;
  return operation.gpu == GpuState::Reached ? Progress::Reached : Progress::Queued;
}

// Only the pending operations know how long they have waited, and a heartbeat has no others.
std::vector<Operation> operations_of(const Snapshot& snapshot) {
  std::map<decltype(Operation().identity()), const Operation*> pending;
  for (const Operation& operation : snapshot.pending) pending[operation.identity()] = &operation;
  std::vector<Operation> operations;
  if (snapshot.detail) operations = snapshot.detail->history.unpacked();
  for (Operation& operation : operations) {
    const auto same = pending.extract(operation.identity());
    operation.waited = same ? same.mapped()->waited : Duration{};
  }
  for (const auto& [key, operation] : pending) operations.push_back(*operation);

  // On a captured communicator the GPU numbers a call once it gets there, and it is then listed a second
  // time.
  const auto awaits_position = [&](const Operation& operation) {
    return operation.position == 0 && snapshot.channels[operation.channel].replayed;
  };
  std::erase_if(operations, [&](const Operation& operation) {
    return awaits_position(operation) && operation.gpu >= GpuState::Reached &&
           operation.host == HostState::Returned;
  });
  // What the GPU alone saw has no place among the calls, but came before those that wait for it or end it.
  std::ranges::stable_sort(operations, {}, [&](const Operation& operation) {
    if (operation.id == 0) return std::pair(1, uint64_t{operation.gpu != GpuState::Finished});
    const Channel& channel = snapshot.channels[operation.channel];
    const bool ends_it = channel.flow == Flow::Teardown && snapshot.memberships[channel.membership].captured;
    return std::pair(awaits_position(operation) || ends_it ? 2 : 0, operation.id);
  });
  return operations;
}

void mark_stuck(Timeline& timeline, const Report& report) {
  const Snapshot& snapshot = timeline.snapshot();
  std::vector<Operation> waits;
  for (const RankOperation& wait : report.waits) {
    if (wait.rank.snapshot == &snapshot) waits.push_back(wait.operation);
  }
  const Entry* ahead = nullptr;
  for (Entry& entry : timeline.entries) {
    const Operation& operation = entry.operation;
    const bool overdue =
        entry.unfinished() && operation.waited != Duration{} && operation.waited >= snapshot.timeout;
    const bool waits_in_it = std::ranges::any_of(waits, [&](const Operation& wait) {
      return wait.identity() == operation.identity() ||
             (entry.unfinished() && wait.launch != 0 && wait.launch == operation.launch);
    });
    const bool only_queued =
        entry.progress == Progress::Queued && ahead != nullptr && ahead->operation.launch != operation.launch;
    entry.stuck = (overdue || waits_in_it) && !only_queued;
    if (entry.stuck && ahead == nullptr) ahead = &entry;
    if (!snapshot.knows().ages) entry.operation.waited = {};
  }
}

}  // namespace

Timeline timeline_of(const Job& job, const Report& report, uint32_t rank,
                     std::optional<uint32_t> communicator) {
  const Job::Process& process = job.process_of(rank);
  Timeline timeline{job.info(rank), rank};
  for (const Operation& operation : operations_of(*process.snapshot)) {
    const Channel& channel = process.snapshot->channels[operation.channel];
    if (process.rank_of[channel.membership] != rank) continue;
    Entry entry{operation, process.communicator_of[channel.membership],
                progress_of(*process.snapshot, operation)};
    const Job::Member* peer =
        has_peer(channel.flow) ? job.communicators[entry.communicator].at(channel.peer) : nullptr;
    if (peer != nullptr) entry.peer = job.ranks[peer->rank].label;
    timeline.entries.push_back(entry);
  }
  mark_stuck(timeline, report);
  if (communicator)
    std::erase_if(timeline.entries, [&](const Entry& entry) { return entry.communicator != *communicator; });
  return timeline;
}

std::string entry_name(const Entry& entry, const Entry* first) {
  const Operation& operation = entry.operation;
  const CallTraits& call = traits(operation.arguments.call);
  std::string text(call.name);
  if (operation.position != 0 && !on_host(call.flow)) {
    text += first != nullptr ? fmt::format(" #{}-{}", first->operation.position, operation.position)
                             : fmt::format(" #{}", operation.position);
  }
  if (!has_peer(call.flow)) return text;
  // Reports and the program's source count peers within the communicator.
  const std::string place = fmt::format("peer {}", operation.arguments.peer);
  const std::string peer = !entry.peer ? place
                           : *entry.peer == GlobalRank{operation.arguments.peer}
                               ? rank_name(*entry.peer)
                               : fmt::format("{} ({})", place, rank_name(*entry.peer));
  return text + (call.flow == Flow::Send ? " to " : " from ") + peer;
}

std::string progress_text(const Entry& entry) {
  const Operation& operation = entry.operation;
  std::string text(name(entry.progress));
  if (entry.progress == Progress::InCall) text = "inside NCCL";
  if (entry.progress == Progress::Unpolled) text = "not polled";
  if (entry.progress == Progress::Queued && entry.stuck) text = "not reached";
  if (entry.progress == Progress::Failed) text = result_name(operation.result);
  if (entry.stuck && operation.waited == Duration{}) return "STUCK, " + text;
  if (entry.stuck) return fmt::format("STUCK {}, {}", duration_text(operation.waited), text);
  const Duration took =
      on_host(traits(operation.arguments.call).flow) ? operation.host_time : operation.gpu_time;
  return entry.progress == Progress::Finished && took != Duration{} ? text + " in " + duration_text(took)
                                                                    : text;
}

std::vector<std::string> gaps_in(std::span<const Timeline> timelines) {
  std::vector<std::string> gaps;
  const auto note = [&](std::string_view gap, auto applies) {
    std::vector<GlobalRank> ranks;
    for (const Timeline& timeline : timelines) {
      if (applies(timeline)) ranks.push_back(timeline.rank.label);
    }
    std::ranges::sort(ranks);
    if (!ranks.empty())
      gaps.push_back(timelines.size() == 1 ? std::string(gap)
                                           : fmt::format("on {}, {}", ranks_text(ranks), gap));
  };
  Source source = Source::Library;
  for (const Timeline& timeline : timelines) source = std::max(source, timeline.snapshot().source);
  if (source != Source::Library)
    note(words_for(source).lacks, [&](const Timeline& one) { return one.snapshot().source == source; });
  note("finished calls: a heartbeat holds none, and ranks save them only for a report and at exit",
       [](const Timeline& one) { return !one.snapshot().detail && one.snapshot().knows().history; });
  note("some unfinished calls: there were more than could be recorded",
       [](const Timeline& one) { return one.snapshot().lost; });
  note("GPU marks: an operation that was called may or may not have finished", [](const Timeline& one) {
    return std::ranges::count(one.entries, Progress::Called, &Entry::progress) != 0;
  });
  note("times and older operations in CUDA graphs, and their order across communicators and peers",
       [](const Timeline& one) { return std::ranges::any_of(one.entries, &Entry::replayed); });
  return gaps;
}

}  // namespace hangtrace::inspector::history
