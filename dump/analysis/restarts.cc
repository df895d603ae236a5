// On one machine, the monotonic clock says which processes ran together: a crew. Crews of different machines
// are of one run if they began or last moved at the same moment. Wall clocks may be far apart, so a machine's
// error is taken to be whatever lines its crews up best with the runs found so far.
#include "dump/analysis/restarts.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <unordered_set>

#include "dump/analysis/limits.h"

namespace hangtrace {
namespace {

using Processes = std::vector<ProcessSnapshots>;

constexpr size_t kNoRun = SIZE_MAX;
constexpr int kFullAgreement = 2;
// A clock's error is sought by lining up a machine's newest crews with the newest runs that are like them.
constexpr size_t kCrewsTried = 3;
constexpr size_t kRunsTried = 8;

// By a machine's wall clock.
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

struct Crew {
  std::vector<size_t> processes;
  std::unordered_set<uint64_t> places;
  Span span;

  [[nodiscard]] bool has_room_for(const Crew& other) const {
    return std::ranges::none_of(other.places, [&](uint64_t place) { return places.contains(place); });
  }
};

using Machine = std::vector<Crew>;  // oldest first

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

// A process begins a new crew if its place is taken, or if all of the last crew had ended before it began.
std::vector<Machine> find_crews(const Processes& processes) {
  std::vector<size_t> order(processes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) {
    return std::pair(processes[i].latest->clock, processes[i].latest->started);
  });
  std::vector<Machine> machines;
  const Snapshot* first = nullptr;  // of the last crew
  for (const size_t index : order) {
    const Snapshot& snapshot = *processes[index].latest;
    if (first == nullptr || first->clock != snapshot.clock) {
      machines.emplace_back();
      first = &snapshot;
    }
    Machine& crews = machines.back();
    Span span = span_of(snapshot).shifted(bounded(first->started_wall) +
                                          length(bounded(snapshot.started) - bounded(first->started)));
    const auto is_taken = [&](const Membership& member) {
      return crews.back().places.contains(place_of(member));
    };
    if (crews.empty() || crews.back().span.ended < span.began ||
        std::ranges::any_of(snapshot.memberships, is_taken)) {
      first = &snapshot;
      span = span_of(snapshot).shifted(bounded(snapshot.started_wall));
      crews.push_back({.span = span});
    }
    Crew& crew = crews.back();
    crew.processes.push_back(index);
    for (const Membership& member : snapshot.memberships) crew.places.insert(place_of(member));
    crew.span.moved = std::max(crew.span.moved, span.moved);
    crew.span.ended = std::max(crew.span.ended, span.ended);
    crew.span.joined = crew.span.joined || span.joined;
  }
  return machines;
}

// Machines that hold the most contested place come first, so that every run is known before a crew has to
// choose among them. Returns whether there is any sign of a second run.
bool put_rivals_first(std::vector<Machine>& machines) {
  std::unordered_map<uint64_t, size_t> holders;
  std::pair<size_t, uint64_t> most;
  bool returned = false;
  for (const Machine& crews : machines) {
    returned = returned || crews.size() > 1;
    for (const Crew& crew : crews) {
      for (const uint64_t place : crew.places) most = std::max(most, {++holders[place], place});
    }
  }
  std::ranges::stable_sort(machines, std::greater(), [&](const Machine& crews) {
    const auto holds = [&](const Crew& crew) { return crew.places.contains(most.second); };
    return std::pair(std::ranges::any_of(crews, holds), crews.size());
  });
  return returned || most.first > 1;
}

// A crew that came late agrees only on the last move, and one that was cut off only on the beginning.
int agreement(const Span& one, const Span& other) {
  if (one.ended < other.began || other.ended < one.began) return 0;
  const Duration slack = std::max(one.slack, other.slack);
  return (abs(one.began - other.began) <= slack ? 1 : 0) +
         (one.joined == other.joined && abs(one.moved - other.moved) <= slack ? 1 : 0);
}

class Timeline {
 public:
  Timeline(const std::vector<Machine>& machines, bool trust_clocks) {
    std::vector<Crew> strays;
    for (const Machine& crews : machines) {
      if (const std::optional<Fit> found = trust_clocks ? fit(crews, {}) : best_fit(crews)) {
        add(crews, *found);
      } else {
        strays.insert(strays.end(), crews.begin(), crews.end());
      }
    }
    std::ranges::move(strays, std::back_inserter(runs_));
  }

  [[nodiscard]] bool explains_more_than(const Timeline& other) const {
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
    std::vector<size_t> runs;  // by crew
    int agreement = 0;
  };

  // Each crew takes the run with room for it that agrees best, and a later crew a later run.
  [[nodiscard]] Fit fit(const Machine& crews, Duration correction) const {
    Fit found{correction};
    Duration earliest = Duration::min();
    for (const Crew& crew : crews) {
      const Span span = crew.span.shifted(correction);
      size_t chosen = kNoRun;
      std::pair<int, Duration> best;
      for (size_t index = 0; index < runs_.size(); ++index) {
        const Crew& run = runs_[index];
        const std::pair merit(agreement(span, run.span), -abs(span.began - run.span.began));
        if (merit.first == 0 || merit <= best || run.span.began <= earliest || !run.has_room_for(crew))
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
  [[nodiscard]] std::optional<Fit> best_fit(const Machine& crews) const {
    Fit plain = fit(crews, {});
    if (plain.agreement == kFullAgreement * static_cast<int>(crews.size())) return plain;
    Fit best = plain;
    bool tied = false;
    for (size_t crew = crews.size() - std::min(crews.size(), kCrewsTried); crew < crews.size(); ++crew) {
      size_t tried = 0;
      for (auto run = runs_.rbegin(); run != runs_.rend() && tried < kRunsTried; ++run) {
        const Duration correction = run->span.began - crews[crew].span.began;
        if (agreement(crews[crew].span.shifted(correction), run->span) < kFullAgreement ||
            !run->has_room_for(crews[crew]))
          continue;
        ++tried;
        Fit other = fit(crews, correction);
        if (other.agreement < std::max({kFullAgreement, plain.agreement + 1, best.agreement})) continue;
        tied = other.agreement == best.agreement && (tied || other.runs != best.runs);
        best = std::move(other);
      }
    }
    return tied ? std::nullopt : std::optional(std::move(best));
  }

  void add(const Machine& crews, const Fit& fit) {
    for (size_t i = 0; i < crews.size(); ++i) {
      const Span span = crews[i].span.shifted(fit.correction);
      Crew& run = fit.runs[i] != kNoRun ? runs_[fit.runs[i]] : runs_.emplace_back(Crew{.span = span});
      run.processes.insert(run.processes.end(), crews[i].processes.begin(), crews[i].processes.end());
      run.places.insert(crews[i].places.begin(), crews[i].places.end());
      run.span.moved = std::max(run.span.moved, span.moved);
      run.span.ended = std::max(run.span.ended, span.ended);
    }
    agreement_ += fit.agreement;
  }

  std::vector<Crew> runs_;  // each as one crew, by the clock of the first machine
  int agreement_ = 0;
};

}  // namespace

std::vector<Processes> split_into_runs(const Processes& processes) {
  std::vector<Machine> machines = find_crews(processes);
  if (!put_rivals_first(machines)) return {processes};
  const Timeline plain(machines, true);
  const Timeline corrected(machines, false);
  return (corrected.explains_more_than(plain) ? corrected : plain).sort(processes);
}

}  // namespace hangtrace
