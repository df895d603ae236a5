#include "tools/inspector/printed/accounts.h"

namespace hangtrace::printed {
namespace {

// Whatever is unfinished in such output is overdue.
constexpr Duration kNoPatience = std::chrono::microseconds(1);
// How long a rank has been gone is not known, only that it went before the others.
constexpr Duration kBeforeTheOthers = std::chrono::seconds(1);

void add_standing(const Standing& standing, int32_t device, uint64_t job, Snapshot& snapshot) {
  constexpr int kFirstDigits = 16;
  const auto index = static_cast<uint32_t>(snapshot.memberships.size());
  snapshot.memberships.push_back({.id = standing.id ^ combine(job, standing.id) >> kFirstDigits,
                                  .size = standing.size,
                                  .rank = standing.place,
                                  .device = device,
                                  .state = MemberState::Ready,
                                  .error = standing.error,
                                  .uncounted = !standing.counted,
                                  .name = standing.name});
  Channel& channel = snapshot.channels.emplace_back(Channel{
      .membership = index, .issued = standing.issued, .finished = standing.finished, .quiet = kNoPatience});
  if (!standing.wait) return;
  Operation wait = *standing.wait;
  wait.id = wait.launch = wait.stream = index + 1;
  wait.channel = index;
  wait.age = wait.waited = std::max(wait.waited, kNoPatience);
  if (standing.site) {
    wait.site = index + 1;
    snapshot.detail->sites.push_back({wait.site, *standing.site});
  }
  snapshot.pending.push_back(wait);
  snapshot.detail->history.push_back(wait);
  if (standing.look == 0) return;
  if (wait.position > 1) channel.checkpoints.push_back({wait.position - 1});
  channel.checkpoints.push_back({wait.position, {standing.look, standing.look}});
}

}  // namespace

std::vector<Snapshot> to_snapshots(const std::vector<Account>& accounts, const Snapshot& job) {
  std::vector<Snapshot> snapshots;
  snapshots.reserve(accounts.size());
  for (const Account& account : accounts) {
    Snapshot& snapshot = snapshots.emplace_back(job);
    snapshot.instance = snapshot.clock = combine(job.instance, snapshots.size());
    snapshot.host = account.host;
    snapshot.pid = account.pid;
    snapshot.launcher_rank = account.rank;
    snapshot.timeout = kNoPatience;
    snapshot.marks = Marks::Off;
    snapshot.signal = account.signal;
    snapshot.lost = account.may_wait_unseen;
    snapshot.detail = std::make_shared<Detail>();
    if (account.fate != Account::Fate::Alive)
      snapshot.sightings.push_back(
          {snapshot.instance, account.fate == Account::Fate::Dead, kBeforeTheOthers});
    for (const Standing& standing : account.standings)
      add_standing(standing, account.device, job.instance, snapshot);
    // A report takes its examples from the snapshots that have detail.
    if (std::ranges::all_of(snapshot.pending,
                            [](const Operation& wait) { return wait.arguments.call == Call::Unknown; }))
      snapshot.detail.reset();
  }
  return snapshots;
}

}  // namespace hangtrace::printed
