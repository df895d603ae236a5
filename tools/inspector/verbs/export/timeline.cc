#include "tools/inspector/verbs/export/timeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "dump/report/sources.h"
#include "dump/report/words.h"
#include "tools/inspector/verbs/export/clocks.h"
#include "tools/inspector/verbs/export/subjects.h"

namespace hangtrace::inspector {
namespace {

using Operations = std::vector<const Operation*>;
using Identity = decltype(Operation().identity());

// Calls on a non-blocking communicator overlap on their thread, and each needs a track of its own.
void add_apart(std::vector<Track>& tracks, Track all) {
  constexpr size_t kMaxTracks = 8;
  std::ranges::stable_sort(all.slices, {}, &Slice::start);
  const size_t first = tracks.size();
  std::vector<Duration> ends;
  for (Slice& slice : all.slices) {
    auto free = std::ranges::find_if(ends, [&](Duration end) { return end <= slice.start; }) - ends.begin();
    if (free == kMaxTracks) slice.length = {};
    if (slice.length == Duration{}) free = 0;
    if (free == std::ssize(ends)) {
      ends.push_back(slice.start);
      tracks.push_back({all.name, all.on_gpu});
    }
    ends[free] = std::max(ends[free], slice.start + slice.length);
    tracks[first + free].slices.push_back(std::move(slice));
  }
}

// What the rows have to own up to.
struct Gaps {
  size_t cut = 0;
  size_t replays = 0;
  size_t untimed = 0;
  size_t timed = 0;
  size_t unseen = 0;
  std::vector<GlobalRank> without_history;
};

class RowMaker {
 public:
  RowMaker(const Report& report, const RankInfo& rank, Duration pulse, Gaps& gaps)
      : report_(report), rank_(rank), snapshot_(*rank.snapshot), pulse_(pulse), gaps_(gaps) {
    for (const RankOperation& wait : report.waits) {
      if (wait.rank.snapshot == rank.snapshot) awaited_.insert(wait.operation.identity());
    }
    for (const Operation& operation : snapshot_.pending) pending_[operation.identity()] = &operation;
  }

  Row make(size_t limit) && {
    std::vector<Operations> launches = find_launches();
    trim(launches, limit);
    auto kept = std::make_unique<std::deque<Operation>>();
    for (const Operation*& operation : std::views::join(launches))
      operation = &kept->emplace_back(*operation);
    for (const Operations& launch : launches) {
      if (launch.front()->id != 0) add_call(launch);
      std::map<uint64_t, Operations> by_stream;
      for (const Operation* operation : launch) {
        if (!on_host(snapshot_.channels[operation->channel].flow))
          by_stream[operation->id != 0 ? operation->stream : kReplays].push_back(operation);
      }
      for (auto& [stream, operations] : by_stream) add_work(stream, std::move(operations));
    }
    Row row{.rank = rank_, .absence = absence(), .operations = std::move(kept)};
    for (auto& [thread, slices] : threads_) {
      const std::string name = !snapshot_.knows().process ? "calls"
                               : thread == snapshot_.pid  ? "main thread"
                                                          : fmt::format("thread {}", thread);
      add_apart(row.tracks, {name, false, std::move(slices)});
    }
    for (auto& [handle, stream] : streams_) {
      std::string name = handle == kReplays ? "graph replays" : fmt::format("stream {:#x}", handle);
      // Where streams are not known, each communicator stands for one.
      if (!snapshot_.knows().process)
        name = "communicator " + short_id(membership_of({rank_, *stream.slices[0].operations[0]}).id);
      add_apart(row.tracks, {name, true, std::move(stream.slices)});
    }
    return row;
  }

 private:
  static constexpr uint64_t kReplays = ~uint64_t{0};  // a replay's stream is not known

  struct Stream {
    std::vector<Slice> slices;
    Duration free = Duration::min();  // the earliest that its work so far can have ended
    bool held = false;
  };

  [[nodiscard]] Duration called(const Operation& operation) const { return pulse_ - bounded(operation.age); }
  [[nodiscard]] bool is_pending(const Operation* operation) const {
    return pending_.contains(operation->identity());
  }
  [[nodiscard]] bool is_awaited(const Operation* operation) const {
    return awaited_.contains(operation->identity());
  }
  [[nodiscard]] bool is_disputed(const Operation* operation) const {
    if (!report_.mismatch || operation->position == 0 || operation->position != report_.mismatch->position)
      return false;
    const Channel& channel = snapshot_.channels[operation->channel];
    const Side& side = report_.mismatch->sides.front();
    if (has_peer(channel.flow)) {
      return std::ranges::any_of(report_.mismatch->sides, [&](const Side& one) {
        return one.example.snapshot == &snapshot_ && one.channel == operation->channel;
      });
    }
    return channel.flow == side.example.snapshot->channels[side.channel].flow &&
           snapshot_.memberships[channel.membership].id ==
               membership_of({side.example, {.channel = side.channel}}).id;
  }

  // In order of issue; graph replays come last.
  std::vector<Operations> find_launches() {
    std::map<std::pair<uint64_t, uint64_t>, Operations> launches;
    const auto add = [&](const Operation& operation) {
      const int32_t device = membership_of({rank_, operation}).device;
      // A process's work on a communicator whose GPU is not known yet shows in each of its ranks.
      if (device != rank_.device && device >= 0 && rank_.device >= 0) return;
      if (operation.id != 0) {
        launches[{0, operation.launch != 0 ? operation.launch : operation.id}].push_back(&operation);
      } else if (operation.gpu == GpuState::Finished) {
        if (snapshot_.channels[operation.channel].replayed) ++gaps_.replays;
      } else {
        launches[{1 + uint64_t{snapshot_.channels[operation.channel].membership}, 0}].push_back(&operation);
      }
    };
    if (snapshot_.detail && snapshot_.knows().history && !snapshot_.detail->history.empty()) {
      history_ = snapshot_.detail->history.unpacked();
      for (const Operation& operation : history_) {
        if (!is_pending(&operation)) add(operation);
      }
    } else {
      gaps_.without_history.push_back(rank_.label);
    }
    std::ranges::for_each(snapshot_.pending, add);
    std::vector<Operations> ordered;
    ordered.reserve(launches.size());
    for (auto& [order, operations] : launches) ordered.push_back(std::move(operations));
    return ordered;
  }

  // A host may run thousands of calls ahead of a stuck GPU, and those must not push out what came before.
  void trim(std::vector<Operations>& launches, size_t limit) {
    if (launches.size() <= limit) return;
    const auto matters = [&](const Operations& launch) {
      return std::ranges::any_of(launch, [&](const Operation* one) { return is_pending(one); });
    };
    const auto hang = static_cast<size_t>(std::ranges::find_if(launches, matters) - launches.begin());
    const size_t end = std::clamp(hang + limit / 4, limit, launches.size());
    std::vector<Operations> kept;
    for (size_t i = 0; i < launches.size(); ++i) {
      if ((i < end && i + limit >= end) || matters(launches[i]) ||
          std::ranges::any_of(launches[i], [&](const Operation* one) { return is_disputed(one); })) {
        kept.push_back(std::move(launches[i]));
      }
    }
    gaps_.cut += launches.size() - kept.size();
    launches = std::move(kept);
  }

  // Its outcome and times are left to the caller.
  [[nodiscard]] Slice slice_of(Operations operations) const {
    std::ranges::stable_sort(operations, {}, [&](const Operation* one) {
      return std::tuple(!is_awaited(one), !is_disputed(one), one->host == HostState::Returned, one->id);
    });
    const Operation* first = operations.front();

    return {
        .stuck =
            is_awaited(first) || (report_.verdict != Verdict::Healthy && snapshot_.is_unfinished(*first) &&
                                  is_pending(first) && first->waited >= snapshot_.timeout),
        .disputed = std::ranges::any_of(operations, [&](const Operation* one) { return is_disputed(one); }),
        .operations = std::move(operations)};
  }

  // An abort or a failure came no earlier than this.
  [[nodiscard]] Duration stopped(const Operation& operation) const {
    return std::min(called(operation) + bounded(std::max(operation.waited, operation.host_time)), pulse_);
  }

  void add_call(const Operations& launch) {
    Slice slice = slice_of(launch);
    const Operation& first = *slice.operations.front();
    slice.outcome = first.host == HostState::Failed    ? Outcome::Failed
                    : first.host != HostState::Entered ? Outcome::Returned
                    : first.aborted                    ? Outcome::Aborted
                                                       : Outcome::Inside;
    slice.start = pulse_;
    Duration end = Duration::min();
    for (const Operation* operation : launch) {
      slice.start = std::min(slice.start, called(*operation));
      end = std::max(end, called(*operation) + bounded(operation->host_time));
    }
    if (slice.outcome == Outcome::Inside) end = pulse_;
    if (slice.outcome == Outcome::Aborted) end = stopped(first);
    slice.length = std::min(end, pulse_) - slice.start;
    slice.stuck = slice.stuck && slice.outcome != Outcome::Returned;
    last_call_ = std::max(last_call_.value_or(Duration::min()), slice.start + slice.length);
    threads_[first.thread].push_back(std::move(slice));
  }

  void add_work(uint64_t handle, Operations operations) {
    Duration issued = Duration::min();
    Duration gpu_time{};
    for (const Operation* operation : operations) {
      issued = std::max(issued, called(*operation));
      gpu_time = std::max(gpu_time, bounded(operation->gpu_time));
    }
    Slice slice = slice_of(std::move(operations));
    const Operation& first = *slice.operations.front();
    if (first.host != HostState::Returned && first.gpu < GpuState::Reached) return;  // it may not be launched

    Stream& stream = streams_[handle];
    slice.start = std::min(std::max(issued, stream.free), pulse_);
    Duration end = slice.start;
    if (first.gpu == GpuState::Finished) {
      slice.outcome = gpu_time != Duration{} ? Outcome::Timed : Outcome::Untimed;
      ++(gpu_time != Duration{} ? gaps_.timed : gaps_.untimed);
      stream.free = end = std::min(slice.start + gpu_time, pulse_);
    } else if (first.aborted) {
      slice.outcome = Outcome::Aborted;
      if (is_pending(&first)) end = std::max(end, stopped(first));
    } else if (first.gpu == GpuState::Unknown) {
      slice.outcome = Outcome::Unseen;
      ++gaps_.unseen;
      if (slice.stuck) end = pulse_;
    } else if (first.gpu == GpuState::Queued && stream.held) {
      slice.outcome = Outcome::Queued;
      slice.stuck = false;
    } else {
      slice.outcome = first.gpu == GpuState::Reached ? Outcome::Running : Outcome::NotReached;
      stream.held = true;
      end = pulse_;
    }
    slice.length = end - slice.start;
    stream.slices.push_back(std::move(slice));
  }

  [[nodiscard]] std::optional<Absence> absence() const {
    if (report_.verdict == Verdict::Healthy && rank_.presence == Presence::Exited && !rank_.crashed())
      return std::nullopt;
    if (rank_.presence != Presence::Running) return Absence{pulse_, -pulse_, presence_text(rank_)};
    const bool idle = std::ranges::any_of(report_.culprits, [&](const Culprit& culprit) {
      return culprit.rank.label == rank_.label && culprit.cause == Cause::NotCalled;
    });
    if (!idle || !snapshot_.detail || !last_call_ || *last_call_ == pulse_) return std::nullopt;
    // A rank that replays graphs makes no calls while it works.
    if (std::ranges::any_of(snapshot_.channels, &Channel::replayed)) return std::nullopt;
    // Its latest calls may have been trimmed.
    Duration quiet = pulse_ - *last_call_;
    for (const Operation& operation : snapshot_.detail->history)
      quiet = std::min(quiet, bounded(operation.age));
    return Absence{pulse_ - quiet, quiet, "makes no NCCL call"};
  }

  const Report& report_;
  const RankInfo& rank_;
  const Snapshot& snapshot_;
  Duration pulse_;
  Gaps& gaps_;
  std::vector<Operation> history_;
  std::set<Identity> awaited_;
  std::map<Identity, const Operation*> pending_;
  std::map<uint32_t, std::vector<Slice>> threads_;
  std::map<uint64_t, Stream> streams_;
  std::optional<Duration> last_call_;
};

void add_notes(std::vector<std::string>& notes, Gaps gaps, const Report& report) {
  if (!report.knows(&Knowledge::ages)) {
    notes.emplace_back(
        "Flight Recorder does not say when a dump was taken, so each rank ends at its last call, and what is "
        "stuck has waited longer than it is drawn. Each rank counts as a node.");
  }
  notes.emplace_back(
      "Dumps do not say when a GPU began a launch, so each is drawn as early as it can have begun. What is "
      "unfinished is drawn up to its own rank's snapshot.");
  if (gaps.untimed != 0) {
    notes.push_back(
        fmt::format("The GPU time of {} of {} finished launches was not measured, so they have no length; "
                    "{} measures every one.",
                    gaps.untimed, gaps.untimed + gaps.timed, words_for(source_of(report)).timing));
  }
  if (gaps.unseen != 0 && report.knows(&Knowledge::gpu_progress))
    notes.push_back(
        fmt::format("Launches with no GPU marks, which may or may not have finished: {}.", gaps.unseen));
  if (gaps.replays != 0)
    notes.push_back(fmt::format("Finished graph replays have no times and are left out: {}.", gaps.replays));
  if (gaps.cut != 0)
    notes.push_back(fmt::format("Earlier and later launches left out to bound the size: {}.", gaps.cut));
  if (!gaps.without_history.empty()) {
    std::ranges::sort(gaps.without_history);
    notes.push_back(fmt::format("There is no history of {}, only what was unfinished.",
                                ranks_text(gaps.without_history)));
  }
}

}  // namespace

std::string_view name(Outcome outcome) {
  constexpr std::string_view kNames[] = {"returned", "inside",      "finished", "untimed", "unseen",
                                         "running",  "not-reached", "queued",   "aborted", "failed"};
  return kNames[static_cast<size_t>(outcome)];
}

std::string title(const Slice& slice) {
  const std::string first = operation_name(*slice.operations.front());
  return slice.operations.size() == 1 ? first
                                      : fmt::format("{} and {} more", first, slice.operations.size() - 1);
}

std::vector<RankOperation> Timeline::callers() const {
  std::vector<RankOperation> found;
  for (const Row& row : rows) {
    std::set<uint32_t> sites;
    for (const Track& track : row.tracks) {
      for (const Slice& slice : track.slices) {
        const Operation& operation = *slice.operations.front();
        if (sites.insert(operation.site).second) found.push_back({row.rank, operation});
      }
    }
  }
  return found;
}

Timeline make_timeline(const Report& report, std::span<const RankInfo> ranks, size_t launches) {
  Timeline timeline;
  if (ranks.size() < report.ranks.size()) {
    timeline.notes.push_back(fmt::format(
        "This shows {} of {} ranks: some that bear on the verdict, and others spread over the job.",
        ranks.size(), report.ranks.size()));
  }
  const LinedUp lined_up = line_up(ranks);
  timeline.notes.push_back(lined_up.method);
  Gaps gaps;
  for (size_t i = 0; i < ranks.size(); ++i) {
    const Row& row =
        timeline.rows.emplace_back(RowMaker(report, ranks[i], lined_up.pulses[i], gaps).make(launches));
    if (row.absence) timeline.start = std::min(timeline.start, row.absence->start);
    for (const Track& track : row.tracks)
      timeline.start = std::min(timeline.start, track.slices.front().start);
  }
  add_notes(timeline.notes, std::move(gaps), report);
  return timeline;
}

}  // namespace hangtrace::inspector
