#include "tools/inspector/printed/torch_jobs.h"

#include <csignal>
#include <map>
#include <set>

#include "dump/analysis/deaths.h"
#include "tools/inspector/printed/accounts.h"

namespace hangtrace::printed {
namespace {

// A death comes before what it causes. torchrun's own SIGKILL comes 30 s after its SIGTERM.
constexpr Duration kFirstMoments = std::chrono::seconds(20);
constexpr std::string_view kDefaultGroup = "0";

// What a rank's lines say of one group.
struct Said {
  const TorchEvent* failure = nullptr;
  const TorchEvent* status = nullptr;
  std::shared_ptr<const Stack> site;
  bool contradicts = false;
};

class TorchJob {
 public:
  explicit TorchJob(const Attempt& attempt) {
    const bool has_global_ranks = std::ranges::any_of(attempt, [](const TimedEvent& one) {
      return one.event->rank >= 0 && one.event->kind != TorchEvent::Kind::Exit;
    });
    std::vector<std::pair<int32_t, const TorchEvent*>> failures;
    for (const auto& [event, time] : attempt) {
      const int32_t rank = event->rank >= 0 || has_global_ranks ? event->rank : event->place;
      if (first_ == Duration{}) first_ = time;
      if (rank < 0) continue;
      size_ = std::max(size_, rank + 1);
      if (event->kind == TorchEvent::Kind::Exit) {
        note_exit(*event, time);
      } else if (event->kind == TorchEvent::Kind::Status) {
        note_status(rank, *event);
      } else {
        if (troubled_.empty()) began_with_a_timeout_ = event->kind == TorchEvent::Kind::Timeout;
        troubled_.insert(rank);
        failures.emplace_back(rank, event);
      }
    }
    for (const auto& [rank, event] : failures) note_failure(rank, *event);
  }

  std::vector<Snapshot> snapshots(uint64_t salt) && {
    if (troubled_.empty() && dead_.empty()) return {};
    std::map<int32_t, Account> accounts;
    for (const auto& [name, members] : groups_) {
      // A group that may lack the dead rank would not lead to it.
      if (dead_.empty() || name == kDefaultGroup) add_group(name, members, accounts);
    }
    for (const auto& [rank, exit] : dead_)
      accounts[rank] = {
          .host = exit->host, .pid = exit->pid, .fate = Account::Fate::Dead, .signal = exit->signal};
    std::vector<Account> all;
    for (auto& [rank, account] : accounts) {
      account.rank = rank;
      if (account.standings.empty() || account.standings.front().id != id_of(kDefaultGroup))
        account.standings.insert(account.standings.begin(),
                                 {id_of(kDefaultGroup), "default_pg", size_, rank});
      all.push_back(std::move(account));
    }
    return to_snapshots(all, {.instance = combine(salt, static_cast<uint64_t>(first_.count())),
                              .started_wall = first_ + Duration(salt),
                              .gone = has_ended_,
                              .source = Source::TorchLog});
  }

 private:
  using Members = std::map<int32_t, Said>;  // by global rank

  static uint64_t id_of(std::string_view name) { return hash_bytes(name.data(), name.size()); }

  void note_exit(const TorchEvent& exit, Duration time) {
    has_ended_ = true;
    if ((exit.signal == SIGKILL || is_memory_fault(exit.signal)) && !began_with_a_timeout_ &&
        !troubled_.contains(exit.rank) && time <= first_ + kFirstMoments)
      dead_[exit.rank] = &exit;
  }

  void note_status(int32_t rank, const TorchEvent& status) {
    Said& said = groups_[status.group][rank];
    if (status.position != 0) group_of_.try_emplace({rank, status.position}, status.group);
    if (status.site) said.site = status.site;
    if (said.status != nullptr && said.status->position == 0 && status.position == 0)
      said.contradicts = said.contradicts || said.status->completed != status.completed;
    if (said.status == nullptr || status.enqueued > said.status->enqueued) said.status = &status;
  }

  // The line of a timeout names no group. The status after it does.
  void note_failure(int32_t rank, const TorchEvent& failure) {
    const auto told = group_of_.find({rank, failure.position});
    if (failure.position == 0 && !with_failure_.insert(rank).second) return;
    with_failure_.insert(rank);
    Said& said =
        groups_[!failure.group.empty() || told == group_of_.end() ? failure.group : told->second][rank];
    if (said.failure == nullptr) {
      said.failure = &failure;
    } else if (said.failure->position == failure.position) {
      said.contradicts =
          said.contradicts || signature(said.failure->arguments) != signature(failure.arguments);
    }
  }

  static Standing standing_of(const Said& said) {
    const TorchEvent& any = said.status != nullptr ? *said.status : *said.failure;
    Standing standing{
        .name = any.description.empty() ? any.group : any.description, .place = any.place, .site = said.site};
    if (said.status != nullptr)
      std::tie(standing.issued, standing.finished) = std::tie(any.enqueued, any.completed);
    uint64_t stuck = standing.issued > standing.finished ? standing.finished + 1 : 0;
    if (said.failure != nullptr) {
      stuck = said.failure->position != 0 ? said.failure->position : stuck;
      standing.error = said.failure->error;
      standing.wait = {.arguments = said.failure->arguments, .waited = said.failure->waited};
      if (standing.wait->arguments.call != Call::Unknown) standing.look = signature(standing.wait->arguments);
    } else if (stuck != 0) {
      standing.wait = {.arguments = {.type = kUnrecorded}};
    }
    if (standing.wait) standing.wait->position = stuck;
    if (stuck != 0)
      std::tie(standing.issued, standing.finished) = std::pair(std::max(standing.issued, stuck), stuck - 1);
    return standing;
  }

  // Positions show who is late only once a timeout has passed. Sends and receives are counted apart, in the
  // same words, and the parts of a split may share a name.
  void add_group(const std::string& name, const Members& members,
                 std::map<int32_t, Account>& accounts) const {
    const bool by_rank = name.empty() || name == kDefaultGroup;
    bool counted = !name.empty() && began_with_a_timeout_;
    std::set<int32_t> places;
    std::vector<Standing> standings;
    for (const auto& [rank, said] : members) {
      Standing& standing = standings.emplace_back(standing_of(said));
      if (by_rank || standing.place < 0) standing.place = rank;
      const bool transfers = standing.wait && has_peer(traits(standing.wait->arguments.call).flow);
      counted = places.insert(standing.place).second && counted && !said.contradicts && !transfers;
    }
    for (auto standing = standings.begin(); const auto& [rank, said] : members) {
      standing->id = id_of(name);
      standing->size = by_rank ? size_ : std::max(*places.rbegin() + 1, 2);
      standing->counted = counted;
      if (!counted) standing->look = 0;
      std::vector<Standing>& own = accounts[rank].standings;
      own.insert(name == kDefaultGroup ? own.begin() : own.end(), std::move(*standing++));
    }
  }

  int32_t size_ = 0;
  Duration first_{};
  bool began_with_a_timeout_ = false;
  bool has_ended_ = false;
  std::set<int32_t> troubled_;  // the ranks with a timeout or an error so far
  std::set<int32_t> with_failure_;
  std::map<int32_t, const TorchEvent*> dead_;
  std::map<std::string, Members> groups_;
  std::map<std::pair<int32_t, uint64_t>, std::string> group_of_;  // by rank and position
};

}  // namespace

std::vector<Snapshot> snapshots_of(const Attempt& attempt, uint64_t salt) {
  return TorchJob(attempt).snapshots(salt);
}

}  // namespace hangtrace::printed
