#include "tests/protocol/scenario.h"

#include <fmt/format.h>

#include <csignal>

#include "tests/property/dice.h"

namespace hangtrace::simulation {

using namespace std::chrono_literals;

Scenario::Scenario(uint64_t from_seed) : seed(from_seed) {
  model::Dice dice(seed);
  timeout = dice.one_of<Duration>({60s, 60s, 60s, 16s});
  nodes = dice.one_of({1, 2, 2, 3, 4, 4, 6});
  ranks_each = dice.between(nodes == 1 ? 2 : 1, nodes < 4 ? 4 : 3);
  step = dice.one_of<Duration>({500ms, 2s, timeout / 12});
  store = dice.percent(40);
  aborts = dice.percent(35);
  restart = dice.percent(15);
  reused_ids = restart && dice.percent(50);
  signals_known = dice.percent(70);

  using enum Fault;
  fault = dice.one_of({None, SlowRank, LateRank, LateRank, LateRank, Death, Death, Death, Death, Freeze,
                       NodeLoss, Preemption, Suspension});
  culprit = dice.percent(25) ? 0 : dice.below(ranks());
  faulty.from = timeout / 2 + dice.up_to(timeout);
  if (fault == SlowRank) faulty.until = faulty.from + dice.up_to(timeout * 3 / 4);
  if (fault == Suspension || ((fault == LateRank || fault == Freeze) && dice.percent(50)))
    faulty.until = faulty.from + timeout / 2 + dice.up_to(timeout * 3 / 2);
  const auto another = [&] { return (culprit + dice.between(1, ranks() - 1)) % ranks(); };
  if (fault == Death) {
    signal = dice.one_of({SIGSEGV, SIGKILL});
    if (dice.percent(40)) victim = another();
    victim_after = 1s + dice.up_to(2s);
    victim_sees_an_error = dice.percent(50);
    if (dice.percent(50)) node_ended_after = 100ms;
    if (dice.percent(35)) job_ended_after = 1s + dice.up_to(11s);
  }
  if (fault == LateRank && faulty.until == kNever && ranks() > 2 && dice.percent(50)) {
    bystander = culprit != 0 && dice.percent(60) ? 0 : another();
    bystander_at = faulty.from + timeout * 3 / 4 + dice.up_to(timeout * 3 / 4);
    bystander_dies = dice.percent(50);
  }

  using enum Weather;
  weather = dice.percent(45) || nodes == 1
                ? Fair
                : dice.one_of({SlowReads, SlowCalls, Cached, Outage, CutOff, Split});
  // A pass is slow for the number of its files.
  if (weather == SlowReads && nodes < 4) weather = SlowCalls;
  if (weather == Cached || weather == Split) store = false;
  stormy.from = dice.up_to(faulty.from + timeout * 3 / 2);
  stormy.until = stormy.from + dice.up_to(timeout * 3 / 2);
  cut_node = dice.below(nodes);
  loses_data = dice.percent(50);
  // Many steps are then standstills, though no wait is long enough to be given up.
  if (dice.percent(25)) step = timeout / 6;

  const bool lags = weather == Cached || weather == SlowReads || weather == SlowCalls;
  end = std::max(faulty.from, weather == Outage || weather == CutOff ? stormy.until : Time{}) + 3 * timeout +
        (lags ? 6min : 0s);
  last_chance = end + (weather != Fair && weather != Split && fault >= LateRank && fault <= NodeLoss &&
                               faulty.until == kNever
                           ? 15min
                           : 0s);
}

std::string Scenario::kind() const {
  constexpr const char* kFaults[] = {"none",   "slow rank", "late rank",  "death",
                                     "freeze", "node loss", "preemption", "suspension"};
  constexpr const char* kWeathers[] = {"fair",   "slow reads", "slow calls", "cached",
                                       "outage", "cut off",    "split"};
  return fmt::format("{}, {}", kFaults[static_cast<int>(fault)], kWeathers[static_cast<int>(weather)]);
}

std::string Scenario::text() const {
  const auto seconds = [](Duration time) {
    return time == kNever ? -1 : std::chrono::duration<double>(time).count();
  };
  return fmt::format(
      "seed {}: {} nodes of {}, timeout {:g}, step {:g}, store {}, aborts {}, restart {}, reused ids {}, "
      "signals {}\n"
      "{}: rank {} from {:.2f} to {:.2f}, signal {}; victim {} after {:.2f}, error {}; node ended after "
      "{:.2f}, job after {:.2f}; bystander {} at {:.2f}, dies {}\n"
      "weather from {:.2f} to {:.2f}, node {}, loses data {}",
      seed, nodes, ranks_each, seconds(timeout), seconds(step), store, aborts, restart, reused_ids,
      signals_known, kind(), culprit, seconds(faulty.from), seconds(faulty.until), signal, victim,
      seconds(victim_after), victim_sees_an_error, seconds(node_ended_after), seconds(job_ended_after),
      bystander, seconds(bystander_at), bystander_dies, seconds(stormy.from), seconds(stormy.until), cut_node,
      loses_data);
}

}  // namespace hangtrace::simulation
