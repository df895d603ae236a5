#include "tools/inspector/flight_recorder/trace_writer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "dump/analysis/history.h"
#include "dump/analysis/job.h"
#include "dump/report/places.h"
#include "dump/report/words.h"
#include "tools/inspector/flight_recorder/names.h"
#include "tools/inspector/flight_recorder/pickle_writer.h"

namespace hangtrace::flight_recorder {
namespace {

// The operations that pair up by position: a communicator's collectives, or one rank's sends to another with
// their receives. torchfrtrace pairs entries by their number in a process group alone, so each is a group.
struct Sequence {
  std::string name;
  std::string description;
  std::string ranks;
  int32_t size = 0;
  bool p2p = false;
  bool forward = false;  // the sender has the lower rank
  // torchfrtrace takes what only some rings still hold for calls that the others never made.
  uint64_t first = 1;
  uint64_t issued_by_all = 0;
};

struct Side {
  const Sequence* sequence = nullptr;
  std::optional<uint32_t> channel;
};

// The operations of each channel that run without a gap up to its newest, ascending.
std::vector<std::vector<const Operation*>> runs_of(const Snapshot& snapshot,
                                                   const std::vector<Operation>& history) {
  std::vector<std::vector<const Operation*>> runs(snapshot.channels.size());
  const auto add = [&](const std::vector<Operation>& operations) {
    for (const Operation& operation : operations) {
      if (operation.position != 0 && !torch_name(operation.arguments.call).empty())
        runs[operation.channel].push_back(&operation);
    }
  };
  add(snapshot.pending);
  add(history);
  for (std::vector<const Operation*>& run : runs) {
    std::ranges::stable_sort(run, {}, &Operation::position);
    run.erase(std::ranges::unique(run, {}, &Operation::position).begin(), run.end());
    size_t begin = run.empty() ? 0 : run.size() - 1;
    while (begin > 0 && run[begin - 1]->position + 1 == run[begin]->position) --begin;
    run.erase(run.begin(), run.begin() + static_cast<ptrdiff_t>(begin));
  }
  return runs;
}

class Exporter {
 public:
  explicit Exporter(std::span<const Snapshot* const> snapshots)
      : job_(snapshots, 0), sides_(job_.ranks.size()) {
    for (const Job::Process& process : job_.processes) {
      const Snapshot& snapshot = *process.snapshot;
      histories_.push_back(snapshot.detail ? snapshot.detail->history.unpacked() : std::vector<Operation>());
      runs_.push_back(runs_of(snapshot, histories_.back()));
    }
    for (const Job::Communicator& communicator : job_.communicators) add_sequences(communicator);
  }

  void write(const std::function<void(GlobalRank, std::string_view)>& take) const {
    for (const uint32_t rank : job_.by_label) take(job_.ranks[rank].label, write(rank));
  }

 private:
  struct Party {
    const Job::Member* member;
    Flow flow;
    int32_t peer;
  };
  struct Item {
    const Operation* operation;
    size_t side;
  };

  // Unnamed for a member that left no record, unless the communicator numbers its members as the job does.
  [[nodiscard]] std::vector<GlobalRank> labels_of(const Job::Communicator& communicator) const {
    const bool like_job = std::cmp_equal(communicator.size, job_.ranks_expected) &&
                          std::ranges::all_of(communicator.members, [&](const Job::Member& member) {
                            return job_.ranks[member.rank].label == GlobalRank{member.place};
                          });
    std::vector<GlobalRank> labels;
    for (int32_t place = 0; place < communicator.size; ++place) {
      const Job::Member* member = communicator.at(place);
      labels.push_back(member != nullptr ? job_.ranks[member->rank].label
                       : like_job        ? GlobalRank{place}
                                         : GlobalRank::Unnamed);
    }
    return labels;
  }

  void add_sequence(Sequence proto, std::vector<GlobalRank> labels, const std::vector<Party>& parties) {
    // Such a rank would seem not to have called.
    if (std::ranges::any_of(parties,
                            [&](const Party& party) { return job_.membership(*party.member).uncounted; }))
      return;
    Sequence& sequence = sequences_.emplace_back(std::move(proto));
    sequence.size = static_cast<int32_t>(labels.size());
    std::erase(labels, GlobalRank::Unnamed);
    sequence.ranks = fmt::format(
        "[{}]",
        fmt::join(labels | std::views::transform([](GlobalRank rank) { return static_cast<int32_t>(rank); }),
                  ", "));
    sequence.issued_by_all = UINT64_MAX;
    for (const Party& party : parties) {
      const uint32_t rank = party.member->rank;
      const auto channel = job_.channel(*party.member, party.flow, party.peer);
      sides_[rank].push_back({&sequence, channel});
      const uint64_t issued = channel ? job_.snapshot_of(rank).channels[*channel].issued : 0;
      sequence.issued_by_all = std::min(sequence.issued_by_all, issued);
      if (!channel) continue;
      const std::vector<const Operation*>& run = runs_[job_.ranks[rank].process][*channel];
      sequence.first = std::max(sequence.first, run.empty() ? issued + 1 : run.front()->position);
    }
  }

  void add_sequences(const Job::Communicator& communicator) {
    const std::vector<GlobalRank> labels = labels_of(communicator);
    const std::string name = full_id(communicator.id);
    std::vector<Party> members;
    std::set<std::pair<int32_t, int32_t>> pairs;
    for (const Job::Member& member : communicator.members) {
      members.push_back({&member, Flow::Collective, 0});
      for (const Channel& channel : job_.snapshot_of(member.rank).channels) {
        if (channel.membership != member.membership || !has_peer(channel.flow) ||
            channel.peer == member.place || channel.peer < 0 || channel.peer >= communicator.size ||
            labels[channel.peer] == GlobalRank::Unnamed) {
          continue;
        }
        pairs.insert(channel.flow == Flow::Send ? std::pair(member.place, channel.peer)
                                                : std::pair(channel.peer, member.place));
      }
    }
    add_sequence({name, "communicator"}, labels, members);
    for (const auto& [from, to] : pairs) {
      std::vector<Party> ends;
      if (const Job::Member* sender = communicator.at(from)) ends.push_back({sender, Flow::Send, to});
      if (const Job::Member* receiver = communicator.at(to)) ends.push_back({receiver, Flow::Recv, from});
      const auto [low, high] = std::minmax(labels[from], labels[to]);
      add_sequence({.name = fmt::format("{}-{}-{}", name, from, to),
                    .description = fmt::format("rank {} to rank {}", static_cast<int32_t>(labels[from]),
                                               static_cast<int32_t>(labels[to])),
                    .p2p = true,
                    .forward = labels[from] < labels[to]},
                   {low, high}, ends);
    }
  }

  // In the order of the calls. A graph's replay has no call, and stays behind what precedes it in its
  // channel.
  [[nodiscard]] std::vector<Item> items_of(uint32_t rank) const {
    std::vector<std::pair<uint64_t, Item>> ordered;
    for (size_t i = 0; i < sides_[rank].size(); ++i) {
      const Side& side = sides_[rank][i];
      if (!side.channel) continue;
      uint64_t order = 0;
      for (const Operation* operation : runs_[job_.ranks[rank].process][*side.channel]) {
        order = std::max(order, operation->id);
        if (operation->position >= side.sequence->first) ordered.push_back({order, {operation, i}});
      }
    }
    std::ranges::stable_sort(ordered, {}, &std::pair<uint64_t, Item>::first);
    const auto items = ordered | std::views::values;
    return {items.begin(), items.end()};
  }

  [[nodiscard]] std::string write(uint32_t rank) const;

  Job job_;
  std::vector<std::vector<Operation>> histories_;                 // by process
  std::vector<std::vector<std::vector<const Operation*>>> runs_;  // by process and channel
  std::deque<Sequence> sequences_;
  std::vector<std::vector<Side>> sides_;  // by rank
};

// Without marks, what every member has called is taken to have finished.
GpuState progress_of(const Snapshot& snapshot, const Operation& operation, const Sequence& sequence) {
  if (operation.aborted && operation.gpu == GpuState::Finished) return GpuState::Reached;
  if (operation.gpu != GpuState::Unknown) return operation.gpu;
  const Channel& channel = snapshot.channels[operation.channel];
  const uint64_t finished = channel.blind ? sequence.issued_by_all : channel.finished;
  return operation.position <= finished && operation.host == HostState::Returned ? GpuState::Finished
                                                                                 : GpuState::Queued;
}

std::string title_of(const Arguments& arguments, const Sequence& sequence) {
  const std::string_view name = torch_name(arguments.call);
  if (!sequence.p2p) return fmt::format("nccl:{}", name);
  const int sender = sequence.forward ? 0 : 1;
  return arguments.call == Call::Send ? fmt::format("nccl:{} {}->{}", name, sender, 1 - sender)
                                      : fmt::format("nccl:{} {}<-{}", name, 1 - sender, sender);
}

void write_tensors(PickleWriter& out, const Arguments& arguments, int32_t size) {
  const Call call = arguments.call;
  const auto write = [&](std::string_view sizes, std::string_view types, bool from_all) {
    const uint64_t count = arguments.count * (from_all || call == Call::AlltoAll ? size : 1);
    out.text(sizes).open_list().open_list().integer(static_cast<int64_t>(count)).close_list().close_list();
    out.text(types).open_list().text(torch_type_name(arguments.type)).close_list();
  };
  write("input_sizes", "input_dtypes", call == Call::ReduceScatter || call == Call::Scatter);
  write("output_sizes", "output_dtypes", call == Call::AllGather || call == Call::Gather);
}

void write_frames(PickleWriter& out, const Snapshot& snapshot, uint32_t site) {
  out.text("frames").open_list();
  if (const Stack* stack = call_site(snapshot, site)) {
    for (const Frame& frame : stack->python.empty() ? stack->native : stack->python) {
      const bool in_module = frame.file.empty() && frame.module != 0;
      out.open_map().text("name").text(in_module ? frame_text(*snapshot.detail, frame) : frame.function);
      out.text("filename").text(in_module ? snapshot.detail->modules[frame.module - 1].path : frame.file);
      out.text("line").integer(frame.line).close_map();
    }
  }
  out.close_list();
}

// `now` is when the snapshot saw it so.
void write_progress(PickleWriter& out, const Operation& operation, GpuState state, Duration now, bool timed) {
  const bool finished = state == GpuState::Finished;
  const auto moment = [&](std::string_view key, bool known) {
    known ? out.text(key).integer(now.count()) : out.text(key).none();
  };
  out.text("state").text(finished ? "completed" : state == GpuState::Reached ? "started" : "scheduled");
  out.text("retired").boolean(finished);
  out.text("time_created_ns").integer(std::max(now - operation.age, Duration{}).count());
  moment("time_discovered_started_ns",
         timed && state >= GpuState::Reached && operation.gpu != GpuState::Unknown);
  moment("time_discovered_completed_ns", finished);
  if (operation.gpu_time != Duration{})
    out.text("duration_ms").real(std::chrono::duration<double, std::milli>(operation.gpu_time).count());
}

std::string Exporter::write(uint32_t rank) const {
  const Snapshot& snapshot = job_.snapshot_of(rank);
  const std::vector<Side>& sides = sides_[rank];
  PickleWriter out;
  out.open_map()
      .text("version")
      .text("2.10")
      .text("comm_lib_version")
      .text(nccl_version_text(snapshot.nccl_version));
  out.text("pg_config").open_map();
  for (const Side& side : sides) {
    const Sequence& group = *side.sequence;
    out.text(group.name).open_map().text("name").text(group.name).text("desc").text(group.description);
    out.text("ranks").text(group.ranks).close_map();
  }
  out.close_map().text("entries").open_list();

  struct Counters {
    int64_t enqueued = -1;
    int64_t started = -1;
    int64_t completed = -1;
  };
  std::map<size_t, Counters> statuses;
  int64_t record = 0;
  // Where some starts are timed, a reader takes an operation with no start for one that was not reached.
  const bool timed = snapshot.marks != Marks::Off;
  for (const auto& [operation, side] : items_of(rank)) {
    const Sequence& group = *sides[side].sequence;
    // A reader tells from the first number whether it has all of a group's sends and receives.
    const auto number = static_cast<int64_t>(operation->position - (group.p2p ? group.first - 1 : 0));
    const GpuState state = progress_of(snapshot, *operation, group);
    out.open_map().text("record_id").integer(record++).text("pg_id").integer(static_cast<int64_t>(side));
    out.text("process_group").text(group.name).text(group.description).pair();
    out.text("collective_seq_id").integer(number).text("p2p_seq_id").integer(group.p2p ? number : 0);
    out.text("op_id").integer(number).text("is_p2p").boolean(group.p2p);
    out.text("profiling_name").text(title_of(operation->arguments, group));
    write_tensors(out, operation->arguments, group.size);
    write_progress(out, *operation, state, snapshot.started_wall + (snapshot.pulse - snapshot.started),
                   timed);
    write_frames(out, snapshot, operation->site);
    out.close_map();
    Counters& counters = statuses[side];
    if (operation->host != HostState::Entered) counters.enqueued = number;
    if (state >= GpuState::Reached) counters.started = number;
    if (state == GpuState::Finished) counters.completed = number;
  }
  out.close_list().text("pg_status").open_map();
  for (const auto& [side, counters] : statuses) {
    out.text(std::to_string(side)).open_map().text("last_enqueued_collective").integer(counters.enqueued);
    out.text("last_started_collective").integer(counters.started);
    out.text("last_completed_collective").integer(counters.completed).close_map();
  }
  return std::move(out.close_map().close_map()).finish();
}

}  // namespace

void write_traces(const Report& report, const std::function<void(GlobalRank, std::string_view)>& take) {
  std::vector<const Snapshot*> snapshots;
  std::set<const Snapshot*> seen;
  for (const RankInfo& rank : report.ranks) {
    if (seen.insert(rank.snapshot).second) snapshots.push_back(rank.snapshot);
  }
  Exporter(snapshots).write(take);
}

}  // namespace hangtrace::flight_recorder
