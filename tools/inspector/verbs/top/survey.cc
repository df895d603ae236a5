#include "tools/inspector/verbs/top/survey.h"

#include <algorithm>
#include <tuple>

#include "dump/analysis/grouping.h"
#include "dump/format/periods.h"
#include "dump/report/words.h"

namespace hangtrace::inspector::top {
namespace {

Duration moment(const Snapshot& snapshot) {
  return std::min<Duration>(settled_after(snapshot.timeout), std::chrono::seconds(1));
}

// The longest wait in one of a communicator's collectives.
struct Wait {
  const Snapshot* snapshot = nullptr;
  uint64_t position = 0;
  Duration waited{};

  // Snapshots are of different moments, so a lower position counts only in one taken well into the wait.
  [[nodiscard]] bool is_for(const Snapshot& other, uint64_t its_position) const {
    if (snapshot == nullptr || its_position >= position || waited < moment(*snapshot)) return false;
    return other.clock == snapshot->clock ? other.pulse - snapshot->pulse + waited >= moment(*snapshot)
                                          : waited >= 2 * heartbeat_period(other.timeout);
  }
};

struct Tally {
  CommunicatorRow row;
  Wait wait;
  std::vector<double> rates;
};

State state_of(const RankInfo& rank, const Snapshot& snapshot, const RankRow& row, bool stale) {
  if (snapshot.exited) return snapshot.exit_status == 0 ? State::Exited : State::Failed;
  if (rank.presence == Presence::Exited) return State::Exited;
  if (snapshot.gone || rank.presence == Presence::Gone) return State::Gone;
  if (rank.presence == Presence::Silent) return State::Silent;
  if (stale) return State::Stale;
  if (std::ranges::any_of(row.standings, &Standing::waiting)) return State::Waiting;
  if (std::ranges::any_of(row.standings, &Standing::behind)) return State::Behind;
  const auto is_quiet = [&](const Channel& channel) {
    return channel.quiet >= stale_after(snapshot.timeout);
  };
  return std::ranges::all_of(snapshot.channels, is_quiet) ? State::Idle : State::Running;
}

class Survey {
 public:
  Survey(const Report& job, std::span<const Snapshot* const> latest, Rates& rates, Board& board)
      : job_(job), latest_(latest), rates_(rates), board_(board), identities_(latest) {}

  void run() && {
    std::unordered_map<uint64_t, size_t> ranks_of_process;
    for (const Snapshot* snapshot : latest_) ++ranks_of_process[snapshot->instance];
    for (size_t i = 0; i < latest_.size(); ++i)
      add_rank(job_.ranks[i], *latest_[i], ranks_of_process[latest_[i]->instance] == 1);
    for (size_t i = 0; i < latest_.size(); ++i) judge_rank(job_.ranks[i], *latest_[i], board_.ranks[i]);
    for (auto& [id, tally] : tallies_) {
      const auto middle = tally.rates.begin() + std::ssize(tally.rates) / 2;
      std::ranges::nth_element(tally.rates, middle);
      if (!tally.rates.empty()) tally.row.rate = *middle;
      board_.communicators.push_back(std::move(tally.row));
    }
    // Short waits come and go, and would only shuffle the rows.
    std::ranges::stable_sort(board_.ranks, {}, [](const RankRow& row) {
      return std::tuple(!row.culprit, row.state, row.state == State::Waiting ? -whole(row.waited()) : 0);
    });
    std::ranges::stable_sort(board_.communicators, std::greater{}, [](const CommunicatorRow& row) {
      return std::tuple(row.waiting != 0, !row.behind.empty(), row.waiting != 0 ? whole(row.waited) : 0,
                        row.size);
    });
  }

 private:
  static int64_t whole(Duration duration) { return duration / std::chrono::seconds(1); }

  void add_rank(const RankInfo& rank, const Snapshot& snapshot, bool alone) {
    RankRow row{.label = rank.label,
                .host = snapshot.host,
                .device = rank.device,
                .culprit = std::ranges::binary_search(board_.culprits, rank.label),
                .unheard = rates_.unchanged_for(snapshot)};
    std::vector<Standing> standings(
        snapshot.memberships.size(),
        {.transfers = snapshot.partial ? std::nullopt : std::optional<uint64_t>(0)});
    for (const Channel& channel : snapshot.channels) {
      Standing& standing = standings[channel.membership];
      if (has_peer(channel.flow) && standing.transfers) *standing.transfers += channel.finished;
      board_.blind = board_.blind || channel.blind;
      if (channel.flow != Flow::Collective) continue;
      standing.position = channel.issued;
      standing.finished = channel.finished;
    }
    for (const Operation& operation : snapshot.pending) {
      if (snapshot.is_wait(operation))
        add_wait(snapshot, operation, standings[snapshot.channels[operation.channel].membership]);
    }
    for (size_t i = 0; i < standings.size(); ++i) {
      const Membership& member = snapshot.memberships[i];
      if (!alone && member.device != rank.device) continue;
      Standing& standing = row.standings.emplace_back(std::move(standings[i]));
      standing.communicator = identities_.canonical(member.id);
      standing.rate = rates_.rate(snapshot, member, standing);
      CommunicatorRow& communicator = tallies_[standing.communicator].row;
      communicator.id = standing.communicator;
      if (communicator.name.empty()) communicator.name = member.name;
      communicator.size = std::max(communicator.size, member.size);
    }
    board_.ranks.push_back(std::move(row));
  }

  void add_wait(const Snapshot& snapshot, const Operation& operation, Standing& standing) {
    const Channel& channel = snapshot.channels[operation.channel];
    if (standing.operation.empty() || operation.waited > standing.waited) {
      standing.waited = operation.waited;
      standing.operation = operation_name(operation);
      standing.waiting = operation.waited >= moment(snapshot);
    }
    if (channel.flow != Flow::Collective || operation.gpu == GpuState::Queued) return;
    Wait& longest = tallies_[identities_.canonical(snapshot.memberships[channel.membership].id)].wait;
    if (operation.waited > longest.waited) longest = {&snapshot, operation.position, operation.waited};
  }

  void judge_rank(const RankInfo& rank, const Snapshot& snapshot, RankRow& row) {
    for (Standing& standing : row.standings)
      standing.behind = snapshot.knows().liveness &&
                        tallies_[standing.communicator].wait.is_for(snapshot, standing.position);
    std::ranges::stable_sort(row.standings, std::greater{}, [](const Standing& standing) {
      return std::tuple(standing.waiting ? standing.waited : Duration{}, standing.behind,
                        standing.rate.value_or(0) > 0, standing.position + standing.transfers.value_or(0));
    });
    const bool stale = board_.state != "running" || row.unheard > stale_after(snapshot.timeout);
    row.state = state_of(rank, snapshot, row, stale);
    const bool heard = row.state > State::Stale && row.state != State::Exited;
    const bool quiet = row.state == State::Silent ||
                       (row.state == State::Stale && row.unheard > stale_after(snapshot.timeout));
    row.unheard = quiet ? std::max(row.unheard, rank.since) : Duration{};
    for (Standing& standing : row.standings) {
      if (!heard) standing.rate.reset();
      if (standing.rate) row.rate = row.rate.value_or(0) + *standing.rate;
      count(standing, row.label, tallies_[standing.communicator]);
    }
  }

  static void count(const Standing& standing, GlobalRank rank, Tally& tally) {
    CommunicatorRow& row = tally.row;
    ++row.heard;
    row.lowest = std::min(row.lowest, standing.position);
    row.highest = std::max(row.highest, standing.position);
    row.waiting += standing.waiting ? 1 : 0;
    if (standing.rate) tally.rates.push_back(*standing.rate);
    if (standing.behind) row.behind.push_back(rank);
    if (standing.waited <= row.waited) return;
    row.waited = standing.waited;
    row.operation = standing.operation;
  }

  const Report& job_;
  std::span<const Snapshot* const> latest_;
  Rates& rates_;
  Board& board_;
  Identities identities_;
  std::map<uint64_t, Tally> tallies_;
};

}  // namespace

void survey(const Report& job, std::span<const Snapshot* const> latest, Rates& rates, Board& board) {
  Survey(job, latest, rates, board).run();
}

}  // namespace hangtrace::inspector::top
