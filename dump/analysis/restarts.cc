// On one node, the monotonic clock says which processes ran together: a node's run. Those of different nodes
// are one run of the job if they began or last moved at the same moment. Wall clocks may be far apart, so a
// node's error is taken to be whatever lines its runs up best with those found so far.
#include "dump/analysis/restarts.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <unordered_set>

#include "dump/format/periods.h"

namespace hangtrace {
namespace {

using Processes = std::vector<ProcessSnapshots>;

constexpr size_t kNoRun = SIZE_MAX;
constexpr int kFullAgreement = 2;
// A clock's error is sought by lining up a node's newest node runs with the newest runs that are like them.
constexpr size_t kNodeRunsTried = 3;
constexpr size_t kRunsTried = 8;

// By a node's wall clock.
struct Span {
  Duration began{};
  Duration moved{};  // the last progress; while it waits for its first communicator, the last sign of life
  Duration ended{};  // at the latest
  Duration slack{};
  bool joined = false;  // a communicator came into being

  [[nodiscard]] Span shifted(Duration by) const {
    return {began + by, moved + by, ended + by, slack, joined};
  }
};

struct NodeRun {
  std::vector<size_t> processes;
  std::unordered_set<uint64_t> places;
  Span span;

  [[nodiscard]] bool has_room_for(const NodeRun& other) const {
    return std::ranges::none_of(other.places, [&](uint64_t place) { return places.contains(place); });
  }
};

using NodeRuns = std::vector<NodeRun>;  // oldest first

// A dump may hold any number, and sums of these must not overflow.
Duration bounded(Duration time) { return std::clamp(time, Duration{}, Duration::max() / 4); }
Duration length(Duration time) { return std::min(bounded(time), Duration::max() / 32); }

uint64_t place_of(const Membership& member) { return combine(member.id, static_cast<uint32_t>(member.rank)); }

Span span_of(const Snapshot& snapshot) {
  const Duration life = length(bounded(snapshot.pulse) - bounded(snapshot.started));
  const Duration timeout = length(snapshot.timeout);
  const bool joined = std::ranges::any_of(snapshot.memberships, [](const Membership& member) {
    return member.state != MemberState::Creating && member.state != MemberState::Failed;
  });
  Duration quiet = joined ? life : Duration{};
  for (const Channel& channel : snapshot.channels) quiet = std::min(quiet, length(channel.quiet));
  const Duration margin = snapshot.exited || snapshot.gone ? kTogether : stale_after(timeout);
  return {{}, life - quiet, life + margin, 2 * stale_after(timeout), joined};
}

// A process begins a new node run if its place is taken, or if all of the last node run had ended before it
// began.
std::vector<NodeRuns> find_node_runs(const Processes& processes) {
  std::vector<size_t> order(processes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) {
    return std::pair(processes[i].latest->clock, processes[i].latest->started);
  });
  std::vector<NodeRuns> nodes;
  const Snapshot* first = nullptr;  // of the last node_run
  for (const size_t index : order) {
    const Snapshot& snapshot = *processes[index].latest;
    if (first == nullptr || first->clock != snapshot.clock) {
      nodes.emplace_back();
      first = &snapshot;
    }
    NodeRuns& node_runs = nodes.back();
    Span span = span_of(snapshot).shifted(bounded(first->started_wall) +
                                          length(bounded(snapshot.started) - bounded(first->started)));
    const auto is_taken = [&](const Membership& member) {
      return node_runs.back().places.contains(place_of(member));
    };
    if (node_runs.empty() || node_runs.back().span.ended < span.began ||
        std::ranges::any_of(snapshot.memberships, is_taken)) {
      first = &snapshot;
      span = span_of(snapshot).shifted(bounded(snapshot.started_wall));
      node_runs.push_back({.span = span});
    }
    NodeRun& node_run = node_runs.back();
    node_run.processes.push_back(index);
    for (const Membership& member : snapshot.memberships) node_run.places.insert(place_of(member));
    node_run.span.moved = std::max(node_run.span.moved, span.moved);
    node_run.span.ended = std::max(node_run.span.ended, span.ended);
    node_run.span.joined = node_run.span.joined || span.joined;
  }
  return nodes;
}

// Nodes that hold the most contested place come first, so that every run is known before a node run has to
// choose among them. Returns whether there is any sign of a second run.
bool put_rivals_first(std::vector<NodeRuns>& nodes) {
  std::unordered_map<uint64_t, size_t> holders;
  std::pair<size_t, uint64_t> most;
  bool returned = false;
  for (const NodeRuns& node_runs : nodes) {
    returned = returned || node_runs.size() > 1;
    for (const NodeRun& node_run : node_runs) {
      for (const uint64_t place : node_run.places) most = std::max(most, {++holders[place], place});
    }
  }
  std::ranges::stable_sort(nodes, std::greater(), [&](const NodeRuns& node_runs) {
    const auto holds = [&](const NodeRun& node_run) { return node_run.places.contains(most.second); };
    return std::pair(std::ranges::any_of(node_runs, holds), node_runs.size());
  });
  return returned || most.first > 1;
}

// A node run that came late agrees only on the last move, and one that was cut off only on the beginning.
int agreement(const Span& one, const Span& other) {
  if (one.ended < other.began || other.ended < one.began) return 0;
  const Duration slack = std::max(one.slack, other.slack);
  return (abs(one.began - other.began) <= slack ? 1 : 0) +
         (one.joined == other.joined && abs(one.moved - other.moved) <= slack ? 1 : 0);
}

class Runs {
 public:
  Runs(const std::vector<NodeRuns>& nodes, bool trust_clocks) {
    std::vector<NodeRun> strays;
    for (const NodeRuns& node_runs : nodes) {
      if (const std::optional<Fit> found = trust_clocks ? fit(node_runs, {}) : best_fit(node_runs)) {
        add(node_runs, *found);
      } else {
        strays.insert(strays.end(), node_runs.begin(), node_runs.end());
      }
    }
    std::ranges::move(strays, std::back_inserter(runs_));
  }

  [[nodiscard]] bool explains_more_than(const Runs& other) const {
    return std::pair(runs_.size(), -agreement_) < std::pair(other.runs_.size(), -other.agreement_);
  }

  [[nodiscard]] std::vector<Processes> sort(const Processes& processes) const {
    std::vector<size_t> run_of(processes.size());
    for (size_t run = 0; run < runs_.size(); ++run) {
      for (const size_t process : runs_[run].processes) run_of[process] = run;
    }
    std::vector<Processes> sorted(runs_.size());
    for (size_t i = 0; i < processes.size(); ++i) sorted[run_of[i]].push_back(processes[i]);
    return sorted;
  }

 private:
  struct Fit {
    Duration correction{};     // to the machine's wall clock
    std::vector<size_t> runs;  // by node_run
    int agreement = 0;
  };

  // Each node run takes the run with room for it that agrees best, and a later node run a later run.
  [[nodiscard]] Fit fit(const NodeRuns& node_runs, Duration correction) const {
    Fit found{correction};
    Duration earliest = Duration::min();
    for (const NodeRun& node_run : node_runs) {
      const Span span = node_run.span.shifted(correction);
      size_t chosen = kNoRun;
      std::pair<int, Duration> best;
      for (size_t index = 0; index < runs_.size(); ++index) {
        const NodeRun& run = runs_[index];
        const std::pair merit(agreement(span, run.span), -abs(span.began - run.span.began));
        if (merit.first == 0 || merit <= best || run.span.began <= earliest || !run.has_room_for(node_run))
          continue;
        chosen = index;
        best = merit;
      }
      if (chosen != kNoRun) earliest = runs_[chosen].span.began;
      found.runs.push_back(chosen);
      found.agreement += best.first;
    }
    return found;
  }

  // A correction can make any two beginnings agree, so it needs more than that. Empty if two are equally
  // good.
  [[nodiscard]] std::optional<Fit> best_fit(const NodeRuns& node_runs) const {
    Fit plain = fit(node_runs, {});
    if (plain.agreement == kFullAgreement * static_cast<int>(node_runs.size())) return plain;
    Fit best = plain;
    bool tied = false;
    for (size_t node_run = node_runs.size() - std::min(node_runs.size(), kNodeRunsTried);
         node_run < node_runs.size(); ++node_run) {
      size_t tried = 0;
      for (auto run = runs_.rbegin(); run != runs_.rend() && tried < kRunsTried; ++run) {
        const Duration correction = run->span.began - node_runs[node_run].span.began;
        if (agreement(node_runs[node_run].span.shifted(correction), run->span) < kFullAgreement ||
            !run->has_room_for(node_runs[node_run]))
          continue;
        ++tried;
        Fit other = fit(node_runs, correction);
        if (other.agreement < std::max({kFullAgreement, plain.agreement + 1, best.agreement})) continue;
        tied = other.agreement == best.agreement && (tied || other.runs != best.runs);
        best = std::move(other);
      }
    }
    return tied ? std::nullopt : std::optional(std::move(best));
  }

  void add(const NodeRuns& node_runs, const Fit& fit) {
    for (size_t i = 0; i < node_runs.size(); ++i) {
      const Span span = node_runs[i].span.shifted(fit.correction);
      NodeRun& run = fit.runs[i] != kNoRun ? runs_[fit.runs[i]] : runs_.emplace_back(NodeRun{.span = span});
      run.processes.insert(run.processes.end(), node_runs[i].processes.begin(), node_runs[i].processes.end());
      run.places.insert(node_runs[i].places.begin(), node_runs[i].places.end());
      run.span.moved = std::max(run.span.moved, span.moved);
      run.span.ended = std::max(run.span.ended, span.ended);
    }
    agreement_ += fit.agreement;
  }

  std::vector<NodeRun> runs_;  // each as one node_run, by the clock of the first machine
  int agreement_ = 0;
};

}  // namespace

std::vector<Processes> split_into_runs(const Processes& processes) {
  std::vector<NodeRuns> nodes = find_node_runs(processes);
  if (!put_rivals_first(nodes)) return {processes};
  const Runs plain(nodes, true);
  const Runs corrected(nodes, false);
  return (corrected.explains_more_than(plain) ? corrected : plain).sort(processes);
}

}  // namespace hangtrace
