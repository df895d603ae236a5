#include "tests/property/evidence.h"

#include <algorithm>

#include "dump/analysis/outdated.h"
#include "dump/format/periods.h"
#include "dump/format/summary.h"
#include "dump/log/excerpt.h"
#include "dump/log/lines.h"
#include "dump/log/scanner.h"
#include "tests/property/recorder.h"

namespace hangtrace::model {
namespace {

Duration before(Duration time, Duration limit, Dice& dice) {
  return time - dice.up_to(std::min(time, limit));
}

class Gatherer {
 public:
  Gatherer(const World& world, Duration now, Dice& dice) : world_(world), now_(now), dice_(dice) {
    while (reporter_ < world.size() && !world.runs(reporter_, now)) ++reporter_;
    if (world.fault.rank < 0 || world.execution.ranks[world.fault.rank].halted > now) return;
    casualty_ = world.fault.rank;
    const Timeline& line = world.execution.ranks[casualty_];
    last_pulse_ = line.halted;
    last_heartbeat_ = before(last_pulse_, heartbeat_period(world.timeout), dice);
    // A watchdog publishes a new communicator at once.
    for (const Slot& slot : line.slots) {
      if (slot.request.flow() == Flow::Creation)
        last_heartbeat_ = std::max(last_heartbeat_, line.steps[slot.step].returned);
    }
  }

  Evidence live() && {
    const Duration spread = world_.timeout / dice_.one_of({2, 2, 8, 1000});
    for (int rank = 0; rank < world_.size(); ++rank) {
      if (add_if_ended(rank)) continue;
      const Duration age = dice_.percent(30) ? std::min(spread, now_) : dice_.up_to(std::min(spread, now_));
      add(rank, rank == reporter_ ? now_ : now_ - age, dice_.percent(full_));
    }
    return std::move(evidence_);
  }

  Evidence after_kill() && {
    const int salvaged = dice_.one_of({0, 50, 100});
    bool has_files = false;
    for (int rank = 0; rank < world_.size(); ++rank) {
      if (rank % world_.ranks_per_node == 0) has_files = dice_.percent(salvaged);
      if (add_if_ended(rank)) continue;
      const Duration pulse = before(now_, kTogether / 2, dice_);
      add(rank, last_heartbeat(rank, pulse), false);
      if (has_files) add(rank, pulse, true, true);
    }
    return std::move(evidence_);
  }

  Evidence saved() && {
    for (int rank = 0; rank < world_.size(); ++rank) {
      if (world_.runs(rank, now_)) add(rank, before(now_, world_.timeout / 16, dice_), true);
    }
    for (Snapshot& snapshot : evidence_) snapshot.round = 1;
    return std::move(evidence_);
  }

 private:
  // A process whose heartbeat shows a standstill publishes another as soon as that ends.
  Duration last_heartbeat(int rank, Duration pulse) {
    const Duration time = before(pulse, heartbeat_period(world_.timeout), dice_);
    const Snapshot then = record(world_, rank, time);
    const Operation* wait = then.longest_wait();
    const Duration longest = std::max(then.still_for(), wait != nullptr ? wait->waited : Duration{});
    if (longest < settled_after(world_.timeout)) return time;
    const Snapshot last = record(world_, rank, pulse);
    return last.still_for() >= pulse - time && last.pending.size() == then.pending.size() ? time : pulse;
  }

  void add(int rank, Duration time, bool full, bool gone = false) {
    Snapshot snapshot = record(world_, rank, time);
    if (snapshot.memberships.empty()) return;
    snapshot.gone = gone;
    if (!full) summarize(snapshot);
    if (casualty_ >= 0 && rank != casualty_) add_sighting(snapshot, rank, time);
    evidence_.push_back(std::move(snapshot));
  }

  // The reporter checks its own node at once, and asks the other nodes about a heartbeat that is late.
  [[nodiscard]] bool has_checked(int rank, Duration time) const {
    return world_.node(rank) == world_.node(casualty_) && world_.runs(rank, time) &&
           (rank == reporter_ || time - last_heartbeat_ > 3 * heartbeat_period(world_.timeout));
  }

  void add_sighting(Snapshot& snapshot, int rank, Duration time) const {
    if (time < world_.execution.ranks[casualty_].halted) return;
    const bool checked = has_checked(rank, time);
    const bool gone = checked && world_.fault.kind == FaultKind::Killed;
    const Duration silence = time - (checked ? last_pulse_ : last_heartbeat_);
    if (gone || ((checked || rank == reporter_) && silence > stale_after(world_.timeout)))
      snapshot.sightings.push_back({world_.instance(casualty_), gone, silence});
  }

  bool add_if_ended(int rank) {
    if (world_.runs(rank, now_)) return false;
    if (rank != casualty_) {
      add(rank, world_.execution.ranks[rank].exited, true);
      return true;
    }
    bool checked = false;
    for (int other = 0; other < world_.size(); ++other) checked = checked || has_checked(other, now_);
    const bool gone = checked && world_.fault.kind == FaultKind::Killed;
    const bool from_file = gone || (checked && dice_.percent(50));
    add(rank, from_file ? last_pulse_ : last_heartbeat_, from_file && dice_.percent(full_), gone);
    return true;
  }

  const World& world_;
  Duration now_;
  Dice& dice_;
  int full_ = dice_.one_of({0, 50, 100});  // the percentage of snapshots that keep their detail
  int reporter_ = 0;
  int casualty_ = -1;  // killed or frozen by now
  Duration last_pulse_{};
  Duration last_heartbeat_{};
  Evidence evidence_;
};

}  // namespace

Evidence gather_live(const World& world, Duration now, Dice& dice) {
  return Gatherer(world, now, dice).live();
}

Evidence gather_after_kill(const World& world, Duration now, Dice& dice) {
  return Gatherer(world, now, dice).after_kill();
}

Evidence gather_from_log(const World& world, int vague, Dice& dice) {
  LogScanner scanner;
  for (int rank = 0; rank < world.size(); ++rank) {
    const Duration time = world.execution.end + world.timeout * 17 / 16 + dice.up_to(4 * world.timeout);
    if (!world.runs(rank, time)) continue;
    const Snapshot own = record(world, rank, time);
    if (own.memberships.empty()) continue;
    const auto wait = std::ranges::max_element(own.pending, {}, &Operation::waited);
    if (wait != own.pending.end()) {
      scanner.feed(stuck_line(own, *wait, dice.percent(vague)));
    } else {
      scanner.feed(dice.percent(vague) ? resumed_line(own) : idle_line(own, world.timeout));
    }
  }
  Evidence evidence = std::move(scanner).finish().snapshots;
  std::vector<Snapshot*> snapshots;
  for (Snapshot& snapshot : evidence) snapshots.push_back(&snapshot);
  forget_outdated(snapshots);
  return evidence;
}

void add_saved_dumps(Evidence& evidence, const World& world, Duration now, Dice& dice) {
  std::ranges::move(Gatherer(world, now, dice).saved(), std::back_inserter(evidence));
}

void withhold(Evidence& evidence, const World& world, Dice& dice) {
  const int chance = dice.one_of({0, 10, 50});
  const int lost = world.fault.rank >= 0 && dice.percent(30) ? world.fault.rank : dice.below(world.size());
  const int kept = (lost + 1 + dice.below(world.size() - 1)) % world.size();
  for (int rank = 0; rank < world.size(); ++rank) {
    if (rank == lost || (rank != kept && dice.percent(chance)))
      std::erase_if(evidence, [&](const Snapshot& snapshot) { return snapshot.launcher_rank == rank; });
  }
}

bool has_neighbour(const World& world, int rank) {
  for (int other = 0; other < world.size(); ++other) {
    if (world.node(other) == world.node(rank) && world.runs(other, world.execution.end)) return true;
  }
  return false;
}

}  // namespace hangtrace::model
