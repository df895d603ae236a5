// RAS counts what has been launched, and not what has finished. A member that has launched more than another
// is taken to wait for it.
#include <fmt/format.h>

#include <numeric>

#include "dump/format/codec.h"
#include "tools/inspector/printed/ras.h"

namespace hangtrace::printed {
namespace {

constexpr int64_t kMaxPlaces = int64_t{1} << 22;

using Process = std::tuple<std::string_view, uint32_t, int32_t>;

Process process_of(const RasMember& member) { return {member.host, member.pid, member.device}; }

uint64_t total_of(const RasCounts& counts) {
  return std::accumulate(counts.begin(), counts.end(), uint64_t{0});
}

bool is_counted(const RasMember& member) { return member.counted && member.fate == Account::Fate::Alive; }

// What all members have launched, and whether one does not answer.
struct Floor {
  explicit Floor(const RasCommunicator& communicator) {
    counts.fill(UINT64_MAX);
    const auto lower_to = [&](const RasMember& member) {
      has_casualty = has_casualty || member.fate != Account::Fate::Alive;
      for (size_t call = 0; is_counted(member) && call < counts.size(); ++call)
        counts[call] = std::min(counts[call], member.counts[call]);
    };
    for (const auto& [place, member] : communicator.named) lower_to(member);
    if (communicator.unnamed && std::ssize(communicator.named) < communicator.size)
      lower_to(*communicator.unnamed);
  }

  RasCounts counts{};
  bool has_casualty = false;
};

class RasJob {
 public:
  explicit RasJob(const RasStatus& status) : status_(status) {
    for (const RasCommunicator& communicator : status.communicators) {
      for (const auto& [place, member] : communicator.named)
        failed_ = failed_ || member.error != 0 || member.fate != Account::Fate::Alive;
    }
  }

  // A process is the same in every communicator, and the analysis numbers them.
  std::vector<Account> from_json() && {
    for (const RasCommunicator& communicator : status_.communicators) {
      const Floor floor(communicator);
      for (const auto& [place, member] : communicator.named) {
        if (member.pid == 0) continue;
        const auto [known, added] = by_process_.try_emplace(process_of(member), accounts_.size());
        if (added) accounts_.emplace_back();
        add(accounts_[known->second], communicator, place, member, floor);
      }
    }
    return std::move(accounts_);
  }

  // Ranks are places in a communicator of the whole job. A smaller one's members count if they are named in
  // both.
  std::vector<Account> from_text() && {
    const auto whole = std::ranges::count(status_.communicators, status_.ranks, &RasCommunicator::size);
    if (static_cast<int64_t>(status_.communicators.size()) * status_.ranks > kMaxPlaces)
      throw FormatError(fmt::format("more than the limit of {} members of communicators", kMaxPlaces));
    accounts_.resize(static_cast<size_t>(status_.ranks));
    for (int32_t rank = 0; Account& account : accounts_) {
      if (whole == 0) account.standings.push_back({.size = status_.ranks, .place = rank});
      account.rank = rank++;
    }
    for (const RasCommunicator& communicator : status_.communicators) {
      if (communicator.size == status_.ranks) add_whole(communicator);
    }
    for (const RasCommunicator& communicator : status_.communicators) {
      if (communicator.size != status_.ranks) add_part(communicator);
    }
    return std::move(accounts_);
  }

 private:
  void add_whole(const RasCommunicator& communicator) {
    const Floor floor(communicator);
    const RasMember unnamed = communicator.unnamed.value_or(RasMember{});
    for (Account& account : accounts_) {
      const auto named = communicator.named.find(account.rank);
      const RasMember& member = named != communicator.named.end() ? named->second : unnamed;
      if (member.pid != 0) by_process_.try_emplace(process_of(member), account.rank);
      add(account, communicator, account.rank, member, floor);
    }
  }

  void add_part(const RasCommunicator& communicator) {
    const Floor floor(communicator);
    std::set<size_t> placed;
    for (const auto& [place, member] : communicator.named) {
      const auto known = by_process_.find(process_of(member));
      if (known == by_process_.end() || !placed.insert(known->second).second) continue;
      add(accounts_[known->second], communicator, place, member, floor);
    }
    for (size_t index = 0; std::ssize(placed) < communicator.size && index < accounts_.size(); ++index)
      accounts_[index].may_wait_unseen = accounts_[index].may_wait_unseen || !placed.contains(index);
  }

  // After a failure the members stop wherever it finds them, so then none is late.
  void add(Account& account, const RasCommunicator& communicator, int32_t place, const RasMember& member,
           const Floor& floor) const {
    if (member.pid != 0) std::tie(account.host, account.pid, account.device) = process_of(member);
    account.fate = std::max(account.fate, member.fate);
    Standing& standing = account.standings.emplace_back(
        Standing{.id = communicator.id, .size = communicator.size, .place = place, .error = member.error});
    if (member.fate != Account::Fate::Alive) return;
    if (floor.has_casualty || member.error != 0) standing.wait = {.arguments = {.type = kUnrecorded}};
    if (!member.counted || failed_) return;
    standing.counted = true;
    standing.issued = total_of(member.counts);
    standing.finished = total_of(floor.counts);
    if (standing.issued == standing.finished) return;
    standing.wait = {.position = standing.finished + 1,
                     .arguments = {.peer = kUnrecordedRoot, .type = kUnrecorded, .reduction = kUnrecorded}};
    for (size_t call = 0; call < kRasCalls.size(); ++call) {
      if (member.counts[call] - floor.counts[call] != standing.issued - standing.finished) continue;
      standing.wait->arguments.call = kRasCalls[call];
      standing.look = static_cast<uint64_t>(kRasCalls[call]);
    }
  }

  const RasStatus& status_;
  bool failed_ = false;
  std::vector<Account> accounts_;
  std::map<Process, size_t> by_process_;
};

}  // namespace

std::vector<Snapshot> snapshots_of(const RasStatus& status, uint64_t salt) {
  const Duration time = status.moment.year != 0 ? status.moment.since_1970({}) : Duration{};
  return to_snapshots(status.is_text ? RasJob(status).from_text() : RasJob(status).from_json(),
                      {.instance = combine(salt, static_cast<uint64_t>(time.count())),
                       .nccl_version = status.version,
                       .started_wall = time + Duration(salt),
                       .source = Source::Ras});
}

}  // namespace hangtrace::printed
