#include "tests/protocol/cluster.h"

#include <fmt/ranges.h>

#include <csignal>
#include <deque>
#include <map>
#include <ranges>

#include "dump/analysis/analyze.h"
#include "dump/analysis/outdated.h"
#include "dump/exchange/errands.h"
#include "dump/protocol/protocol.h"
#include "dump/report/headline.h"
#include "tests/protocol/memory_exchange.h"
#include "tests/protocol/workload.h"

namespace hangtrace::simulation {
namespace {

using namespace std::chrono_literals;

constexpr Duration kBell = 50ms;    // until the pulse hears it
constexpr Duration kWitness = 1ms;  // until a neighbour knows of a death
constexpr Duration kStacks = 250ms;
constexpr Duration kHastyStacks = 50ms;
constexpr Time kEarlierRun = 400s;  // at most

class Cluster;

// What the library's threads and its mailbox are to a real process.
struct Process final : Node {
  Process(Cluster& its_cluster, int its_rank, const Scenario& scenario, Server& server)
      : cluster(its_cluster),
        rank(its_rank),
        exchange(server, scenario.node_of(rank)),
        protocol(scenario.timeout, server.may_lag()),
        countdown(scenario.timeout) {}

  Snapshot read(uint64_t instance, bool history, bool stacks) override;
  std::optional<Snapshot> saved(uint64_t instance, uint32_t round) override;

  Cluster& cluster;
  int rank;
  MemoryExchange exchange;
  Protocol protocol;
  Countdown countdown;
  Input input;
  Output output;
  enum class Stage : uint8_t { Resting, Asking, Receiving, Done } stage = Stage::Resting;
  Time due = kNever;
  Time answered{};
  bool rung = false;

  Neighbour post;
  Relay relay;
  struct Stacks {
    Save order;
    Snapshot snapshot;
    Time ready;
  };
  std::optional<Stacks> taking;
  std::optional<Snapshot> kept;
  int witness = -1;
  Time moved = kNever;
  bool stands = false;
};

class Cluster {
 public:
  Cluster(const Scenario& scenario, Server& server, Time& now, uint64_t run, bool traced)
      : scenario_(scenario),
        server_(server),
        now_(now),
        start_(now),
        traced_(traced),
        job(scenario, now, run) {
    for (int rank = 0; rank < scenario.ranks(); ++rank) {
      Process& process = processes.emplace_back(*this, rank, scenario, server);
      process.due = job.ranks[rank].started;
      process.post.seniority = {rank, rank, job.ranks[rank].instance};
      process.post.news = 1;
      process.relay.arrived = process.due + job.offset(rank);
    }
    plan_faults();
  }

  Outcome run() && {
    while (now_ < end()) take_next_event();
    outcome_.survivors = static_cast<int>(std::ranges::count_if(job.ranks, &Workload::Rank::runs));
    for (const Workload::Rank& rank : job.ranks)
      outcome_.ended.push_back(rank.dead ? rank.stopped - start_ : kNever);
    return std::move(outcome_);
  }

  [[nodiscard]] Time now() const { return now_; }
  [[nodiscard]] int rank_of(uint64_t instance) const {
    return static_cast<int>(std::ranges::find(job.ranks, instance, &Workload::Rank::instance) -
                            job.ranks.begin());
  }

 private:
  [[nodiscard]] auto node_of(int rank) const {
    const int first = scenario_.node_of(rank) * scenario_.ranks_each;
    return std::views::iota(first, first + scenario_.ranks_each);
  }
  [[nodiscard]] Time end() const {
    return start_ + (outcome_.reports.empty() ? scenario_.last_chance : scenario_.end);
  }
  [[nodiscard]] auto everyone() const { return std::views::iota(0, scenario_.ranks()); }
  void at(Time time, std::function<void()> event) {
    if (time < kNever) events_.emplace(start_ + time, std::move(event));
  }
  void note(int rank, const std::string& text) {
    if (traced_)
      outcome_.trace += fmt::format("{:8.3f} rank {:2}: {}\n",
                                    std::chrono::duration<double>(now_ - start_).count(), rank, text);
  }

  void wake(Process& process, Duration after) {
    if (process.stage == Process::Stage::Resting)
      process.due = std::min(process.due, std::max(now_ + after, job.ranks[process.rank].started));
  }

  void kill(int rank, uint32_t signal) {
    Workload::Rank& one = job.ranks[rank];
    if (std::exchange(one.dead, true)) return;
    one.stopped = std::min(one.stopped, now_);
    one.signal = signal;
    note(rank, "ends");
    events_.emplace(now_ + kWitness, [this, rank] {
      for (const int other : node_of(rank)) {
        if (!job.ranks[other].runs()) continue;
        wake(processes[other], processes[rank].witness < 0 ? 0ms : kBell);
        if (processes[rank].witness < 0) processes[rank].witness = other;
        if (!job.ranks[rank].noticed) job.ranks[rank].noticed = now_;
      }
    });
  }

  // A launcher signals a node's ranks one after the other.
  void end_all(auto ranks, Time time, uint32_t signal) {
    for (const int rank : ranks)
      at(time + (rank % scenario_.ranks_each) * 700us, [=, this] { kill(rank, signal); });
  }

  void freeze(auto ranks, Span span) {
    for (const int rank : ranks) {
      at(span.from, [=, this] { job.ranks[rank].stopped = std::min(job.ranks[rank].stopped, now_); });
      at(span.until, [=, this] {
        Workload::Rank& one = job.ranks[rank];
        if (one.dead) return;
        if (now_ - one.stopped > stale_after(scenario_.timeout)) one.resumed = now_;
        one.stopped = kNever;
      });
    }
  }

  void plan_faults() {
    const Scenario& plan = scenario_;
    const Time from = plan.faulty.from;
    const int culprit = plan.culprit;
    switch (plan.fault) {
      case Fault::None:
      case Fault::SlowRank:
      case Fault::LateRank:
        break;
      case Fault::Death:
        at(from, [=, this] { kill(culprit, scenario_.signal); });
        if (plan.victim >= 0 && plan.victim_sees_an_error)
          at(from + plan.victim_after - 300ms,
             [this] { job.ranks[scenario_.victim].error = job.ranks[scenario_.victim].runs(); });
        if (plan.victim >= 0) at(from + plan.victim_after, [this] { kill(scenario_.victim, SIGABRT); });
        end_all(node_of(culprit), from + plan.node_ended_after, SIGTERM);
        end_all(everyone(), from + plan.job_ended_after, SIGTERM);
        break;
      case Fault::Freeze:
        freeze(std::array{culprit}, plan.faulty);
        break;
      case Fault::NodeLoss:
        freeze(node_of(culprit), plan.faulty);
        break;
      case Fault::Preemption:
        end_all(everyone(), from, SIGTERM);
        break;
      case Fault::Suspension:
        freeze(everyone(), plan.faulty);
        break;
    }
    if (plan.bystander >= 0 && plan.bystander_dies)
      at(plan.bystander_at, [this] { kill(scenario_.bystander, SIGKILL); });
    if (plan.bystander >= 0 && !plan.bystander_dies) freeze(std::array{plan.bystander}, {plan.bystander_at});
  }

  void advance_job() {
    Workload::Rank& culprit = job.ranks[scenario_.culprit];
    const bool delayed = scenario_.fault == Fault::SlowRank || scenario_.fault == Fault::LateRank;
    if (delayed && scenario_.faulty.has(culprit.calls_at - start_))
      culprit.calls_at = start_ + scenario_.faulty.until;
    job.advance(now_);
    for (Process& process : processes) {
      const Workload::Rank& rank = job.ranks[process.rank];
      if (!rank.runs()) continue;
      process.countdown.note_progress(rank.issued + rank.finished, now_ + job.offset(process.rank));
      if (std::exchange(progress_[process.rank], rank.issued + rank.finished) == progress_[process.rank])
        continue;
      process.moved = now_;
      if (std::exchange(process.stands, false) || process.countdown.order()) {
        ++process.post.news;
        wake(process, kBell);
      }
    }
  }

  void count_down(Process& process) {
    Workload::Rank& rank = job.ranks[process.rank];
    if (!rank.runs() || process.input.exiting || !process.countdown.order()) return;
    const Time local = now_ + job.offset(process.rank);
    if (!process.countdown.commit(local)) {
      const Time next = process.countdown.order()->end - Periods{scenario_.timeout}.last_dump;
      if (local < next + 10s)
        events_.emplace(now_ + std::clamp<Duration>(next - local, 25ms, 1s),
                        [this, &process] { count_down(process); });
      return;
    }
    note(process.rank, "commits to the abort");
    if (!outcome_.first_abort) outcome_.first_abort = {now_ - start_, now_ - job.last_finish()};
    ++outcome_.aborted;
    process.input.exiting = rank.terminated = true;
    wake(process, 0s);
    events_.emplace(now_ + 400ms, [this, &process] { kill(process.rank, 0); });
  }

  void begin_saving(Process& process) {
    if (!process.output.save) return;
    const Save order = *std::exchange(process.output.save, std::nullopt);
    note(process.rank, fmt::format("saves round {}", order.round));
    process.taking = {order, job.snapshot(process.rank, now_, true),
                      now_ + (order.hasty ? kHastyStacks : kStacks)};
  }

  Saving go_on_saving(Process& process) const {
    if (!process.taking) return Saving::No;
    if (now_ < process.taking->ready) return Saving::UnderWay;
    const uint32_t round = process.taking->order.round;
    process.kept = std::exchange(process.taking, std::nullopt)->snapshot;
    if (round != 0) process.post.saved_round = round;
    process.post.kept += round == 0 ? 1 : 0;
    return Saving::Shared;
  }

  void look(Process& process) {
    const auto describe = [&](int rank) {
      Neighbour neighbour = processes[rank].post;
      const Workload::Rank& one = job.ranks[rank];
      neighbour.pulse = job.pulse(rank, now_) + job.offset(rank);
      neighbour.ended = one.dead;
      if (one.dead && !one.noticed) job.ranks[rank].noticed = now_;
      if (one.dead && processes[rank].witness < 0) processes[rank].witness = process.rank;
      if (one.dead && !one.terminated) neighbour.died = *one.noticed + job.offset(rank);
      neighbour.witnessed = neighbour.died && processes[rank].witness == process.rank;
      return neighbour;
    };
    Input& in = process.input;
    in.now = now_ + job.offset(process.rank);
    in.saving = go_on_saving(process);
    in.self = describe(process.rank);
    in.anchor = job.membership(process.rank);
    in.home = in.anchor->id;
    if (in.dump_name.empty()) in.dump_name = file_name(job.snapshot(process.rank, now_, true));
    in.last_call = job.ranks[process.rank].issued;
    if (!process.stands && now_ - process.moved >= settled_after(scenario_.timeout)) {
      process.stands = true;
      ++in.standstills;
      in.self.news = ++process.post.news;
    }
    in.neighbours.clear();
    for (const int other : node_of(process.rank)) {
      if (other != process.rank && job.ranks[other].started <= now_) in.neighbours.push_back(describe(other));
    }
    in.relay = process.relay;
    in.countdown = process.countdown;
    in.may_abort = scenario_.aborts;
  }

  void tell(Process& process) {
    const Output& out = process.output;
    const bool counted = process.countdown.order().has_value();
    if (scenario_.aborts) process.countdown.obey(out.abort, process.input.now);
    if (process.countdown.order() && (!counted || out.abort->certain))
      events_.emplace(now_, [this, &process] { count_down(process); });
    if (!out.errands.claim.empty() && !out.errands.replaced.empty()) outcome_.notice_came_first = true;
    if (out.speaks) process.post.tried = process.input.now;
    for (const int other : node_of(process.rank)) {
      if (job.ranks[other].started > now_) continue;
      Relay& relay = processes[other].relay;
      if (out.relay)
        relay = {std::max(relay.arrived, out.relay->arrived),
                 std::max(relay.heard, out.relay->heard),
                 out.relay->half_blind,
                 out.relay->round,
                 out.relay->alarm,
                 out.relay->abort,
                 out.relay->lag ? out.relay->lag : relay.lag};
      if (out.ring && other != process.rank) wake(processes[other], kBell);
    }
    if (out.report != nullptr) {
      outcome_.reports.push_back(finding_of(*out.report, now_ - start_));
      note(process.rank, fmt::format("REPORT {}: {}", name(out.report->verdict), headline(*out.report)));
    }
    for (const std::string& line : out.lines) {
      if (line.starts_with("recovered")) outcome_.reports.push_back({now_ - start_});
      note(process.rank, line);
    }
    if (traced_ && !out.errands.empty()) note(process.rank, errands_text(out.errands));
  }

  static std::string errands_text(const Errands& errands) {
    std::string text;
    if (errands.heartbeat)
      text += fmt::format("heartbeat {} ({} sightings); ", errands.heartbeat->beat,
                          errands.heartbeat->sightings.size());
    for (const Note& one : errands.notes) {
      const auto notice = one.name.ends_with(kNoticeSuffix) ? decode_notice(one.bytes) : std::nullopt;
      text += !notice ? "alarm; "
                      : fmt::format("notice (round {}, collecting {}, open {}, resigned {}, aborting {}); ",
                                    notice->episode.round, notice->episode.collecting, notice->episode.open,
                                    notice->resigned, notice->aborting);
    }
    if (errands.saved) text += fmt::format("uploads round {}; ", errands.saved->round);
    if (errands.search) text += "lists; ";
    for (const std::string& name : errands.dumps)
      text += name.substr(0, 9) + name.substr(name.size() - 5) + " ";
    return text;
  }

  // The errands take effect at one moment of the time that they take.
  void serve(Process& process) {
    using Stage = Process::Stage;
    if (process.stage == Stage::Asking) {
      process.input.results = run_errands(process.output.errands, process.input, process, process.exchange);
      if (process.output.speaks && process.input.results.heartbeat_arrived == true)
        process.post.arrived = process.input.now;
      process.stage = Stage::Receiving;
      process.due = std::max(process.answered, now_);
      return;
    }
    begin_saving(process);
    if (process.input.exiting && process.taking && now_ < process.taking->ready) {
      process.due = process.taking->ready;
      return;
    }
    look(process);
    process.output = process.protocol.step(process.input);
    process.input.results = {};
    process.stage = Stage::Resting;
    process.due = kNever;
    tell(process);
    if (process.output.done) {
      process.stage = Stage::Done;
    } else if (process.output.errands.empty()) {
      begin_saving(process);
      const Time saved = process.taking ? process.taking->ready : kNever;
      process.due = std::max(std::min(process.output.wake - job.offset(process.rank), saved), now_ + 100us);
    } else {
      const Duration takes = server_.time_for(process.output.errands);
      process.stage = Stage::Asking;
      process.answered = now_ + takes;
      const bool reads = !process.output.errands.dumps.empty();
      process.due = now_ + (reads && !process.output.errands.heartbeat ? takes : dice_.up_to(takes));
    }
  }

  void take_next_event() {
    Process* first = nullptr;
    for (Process& process : processes) {
      if (job.ranks[process.rank].runs() && process.stage != Process::Stage::Done &&
          (first == nullptr || process.due < first->due))
        first = &process;
    }
    const Time step = first != nullptr ? first->due : kNever;
    const Time event = events_.empty() ? kNever : events_.begin()->first;
    const Time change = job.next_change();
    now_ = std::max(now_, std::min({step, event, change, end()}));
    if (event <= now_) {
      events_.extract(events_.begin()).mapped()();
    } else if (change <= now_) {
      advance_job();
      if (job.last_finish() == now_ || outcome_.stalled == Time{}) outcome_.stalled = kNever;
      if (job.last_finish() != now_) outcome_.stalled = std::min(outcome_.stalled, now_ - start_);
    } else if (step <= now_) {
      serve(*first);
    }
  }

  const Scenario& scenario_;
  Server& server_;
  Time& now_;
  const Time start_;
  const bool traced_;
  model::Dice dice_{~scenario_.seed};
  std::multimap<Time, std::function<void()>> events_;
  std::map<int, uint64_t> progress_;
  Outcome outcome_;

 public:
  static Finding finding_of(const Report& report, Time time) {
    Finding finding{time, report.verdict, {}, report.is_undecided()};
    for (const GlobalRank rank : report.culprit_ranks()) finding.culprits.push_back(static_cast<int>(rank));
    for (const RankInfo& rank : report.ranks) finding.heard.push_back(static_cast<int>(rank.label));
    return finding;
  }

  Workload job;
  std::deque<Process> processes;
};

Snapshot Process::read(uint64_t instance, bool /*history*/, bool /*stacks*/) {
  const int whose = cluster.rank_of(instance);
  return cluster.job.snapshot(whose, cluster.now(), whose == rank);
}

std::optional<Snapshot> Process::saved(uint64_t instance, uint32_t round) {
  const Process& whose = cluster.processes[cluster.rank_of(instance)];
  return whose.post.saved_round == round ? whose.kept : read(instance, true, false);
}

Finding analyze_exchange(Server& server, const Scenario& scenario, Time now) {
  std::vector<const Snapshot*> snapshots;
  for (const int node : {0, scenario.nodes - 1}) {
    for (const auto& [name, file] : server.files(node)) {
      for (size_t i = 0; file.dump && i < file.dump->snapshots.size(); ++i)
        snapshots.push_back(&file.dump->snapshots[i]);
    }
  }
  const Occasion occasion{now + 1000h};
  std::vector<Report> reports = analyze(snapshots, {}, in_turn, occasion);
  if (reports.empty()) return {.verdict = Verdict::Unknown};
  doubt_old_heartbeats(reports.back(), occasion);
  return Cluster::finding_of(reports.back(), scenario.end);
}

}  // namespace

Outcome run(const Scenario& scenario, bool traced) {
  Time now{};
  Server server(scenario, now, kEarlierRun);
  if (scenario.restart) {
    Scenario earlier = scenario;
    earlier.fault = Fault::LateRank;
    earlier.culprit = (scenario.culprit + 1) % scenario.ranks();
    earlier.faulty = {scenario.timeout / 4};
    earlier.bystander = -1;
    earlier.end = earlier.last_chance = scenario.timeout * 7 / 4;
    now = kEarlierRun - earlier.end - 5s;
    Cluster(earlier, server, now, 1, false).run();
  }
  now = kEarlierRun;
  Outcome outcome = Cluster(scenario, server, now, 2, traced).run();
  outcome.afterwards = analyze_exchange(server, scenario, now);
  return outcome;
}

}  // namespace hangtrace::simulation
