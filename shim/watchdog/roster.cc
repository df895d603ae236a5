#include "shim/watchdog/roster.h"

#include <algorithm>
#include <unordered_map>

#include "dump/analysis/analyze.h"
#include "dump/analysis/limits.h"

namespace hangtrace {
namespace {

constexpr size_t kSmallJob = 16;  // the reporter holds this many histories at once
constexpr size_t kMaxSilent = 1024;

std::vector<uint64_t> communicators_of(const Snapshot& snapshot) {
  std::vector<uint64_t> ids;
  for (const Membership& member : snapshot.memberships) {
    ids.push_back(member.id);
    if (member.alias != 0) ids.push_back(member.alias);
  }
  return ids;
}

}  // namespace

void Roster::fetch(const std::string& name, Peer& peer, Clock::time_point now) {
  peer.fetched = now;
  std::optional<Snapshot> snapshot = exchange_.get_dump(name + std::string(kDumpSuffix), Want::State);
  if (!snapshot) return;
  if (snapshot->pulse != peer.pulse) {
    const bool first = peer.pulse == Duration{};
    peer.changed = first && snapshot->instance == backdated_.first ? backdated_.second : now;
    peer.pulse = snapshot->pulse;
  }
  peer.ended = snapshot->exited || snapshot->gone;
  peer.communicators = communicators_of(*snapshot);
  peer.latest = std::move(snapshot);
}

// Adds the processes that share a communicator with a member, until there are no more.
void Roster::link(const Snapshot& own, Clock::time_point now) {
  std::unordered_map<uint64_t, int64_t> unheard;  // by communicator
  const auto admit = [&](const Snapshot& snapshot) {
    for (const Membership& member : snapshot.memberships) {
      int64_t& count = unheard.try_emplace(member.id, member.size).first->second;
      count = member.state <= MemberState::Ready ? count - 1 : 0;
      if (member.alias != 0) unheard.try_emplace(member.alias, 0);
    }
  };
  for (const auto& [name, peer] : peers_) {
    if (peer.member && peer.latest) admit(*peer.latest);
  }
  for (bool grew = true; grew;) {
    grew = false;
    for (auto& [name, peer] : peers_) {
      if (peer.member ||
          std::ranges::none_of(peer.communicators, [&](uint64_t id) { return unheard.contains(id); }))
        continue;
      if (!peer.latest) fetch(name, peer, now);
      if (!peer.latest) continue;
      admit(*peer.latest);
      grew = peer.member = true;
    }
  }
  // Under NCCL_COMM_ID an earlier run's members would be counted too.
  complete_ = std::ranges::none_of(own.memberships, &Membership::reused_id) &&
              std::ranges::all_of(unheard, [](const auto& entry) { return entry.second <= 0; });
}

void Roster::check(Peer& peer, uint64_t own_clock, uint32_t collecting_round, Clock::time_point now) {
  const ProcessId id{peer.latest->instance, peer.latest->pid};
  peer.can_answer = !peer.ended;
  if (peer.latest->exited) return;
  const Duration silence = now - peer.changed;
  const bool late = silence > 2 * heartbeat_period(peer.latest->timeout);
  std::optional<Neighbours::News> news;
  if (late || peer.latest->clock == own_clock)
    news = neighbours_.look_for(id, collecting_round, late || peer.ended);
  if (peer.latest->clock == own_clock && !peer.ended && !(news && news->snapshot.gone))
    running_here_.push_back(id);
  if (news) {
    peer.latest = std::move(news->snapshot);
    peer.can_answer = !news->sighting && !peer.latest->exited;
    if (news->sighting) sightings_.push_back(*news->sighting);
    return;
  }
  if (late && silent_.size() < kMaxSilent) silent_.push_back(id);
  if (silence > stale_after(peer.latest->timeout) || peer.latest->gone) {
    sightings_.push_back({id.instance, peer.latest->gone, silence});
    peer.can_answer = false;
  }
}

void Roster::refresh(Snapshot own, uint32_t collecting_round) {
  const Clock::time_point now = Clock::now();
  // A reporter that has not been looking has seen no silence.
  const bool was_away = now - refreshed_ > stale_after(timeout_);
  own_instance_ = own.instance;
  const std::string own_name = dump_name(own.host, own.pid, own.instance);
  for (auto& [name, peer] : peers_) peer.listed = false;
  for (std::string& name : exchange_.list()) {
    if (!name.ends_with(kDumpSuffix)) continue;
    name.resize(name.size() - kDumpSuffix.size());
    if (name == own_name) continue;
    Peer& peer = peers_[name];
    peer.listed = true;
    if (was_away) peer.changed = now;
    const bool may_join = !complete_ && (now - peer.changed < timeout_ || now - peer.fetched > timeout_);
    if (!peer.ended && (peer.member || may_join || peer.communicators.empty())) fetch(name, peer, now);
  }
  std::erase_if(peers_, [](const auto& entry) { return !entry.second.listed && !entry.second.member; });
  Peer& self = peers_[own_name];
  self.member = true;
  self.latest = std::move(own);
  link(*self.latest, now);

  sightings_.clear();
  silent_.clear();
  running_here_.clear();
  for (auto& [name, peer] : peers_) {
    if (!peer.member) peer.latest.reset();
    if (peer.latest && &peer != &self) check(peer, self.latest->clock, collecting_round, now);
  }
  std::ranges::copy(sightings_, std::back_inserter(self.latest->sightings));
  refreshed_ = Clock::now();
}

bool Roster::collect(uint32_t round) {
  bool all = true;
  for (auto& [name, peer] : peers_) {
    const auto has_it = [&saved = peer.saved, round] { return saved && saved->round == round; };
    if (!peer.member || has_it()) continue;
    if (auto saved = exchange_.get_dump(name + std::string(kHangSuffix), Want::State))
      peer.saved = std::move(saved);
    all = all && (has_it() || !peer.can_answer);
  }
  return all;
}

bool Roster::holds_saved(uint32_t round) const {
  return std::ranges::any_of(
      peers_, [&](const auto& entry) { return entry.second.saved && entry.second.saved->round == round; });
}

void Roster::load_detail(const std::vector<const Snapshot*>& wanted) {
  const bool small = static_cast<size_t>(std::ranges::count_if(
                         peers_, [](const auto& entry) { return entry.second.member; })) <= kSmallJob;
  for (auto& [name, peer] : peers_) {
    for (std::optional<Snapshot>* held : {&peer.saved, &peer.latest}) {
      const bool is_saved = held == &peer.saved;
      if (!*held || (*held)->detail || (!is_saved && !peer.ended)) continue;
      if (!small && !std::ranges::binary_search(wanted, &**held)) continue;
      std::optional<Snapshot> full =
          exchange_.get_dump(name + std::string(is_saved ? kHangSuffix : kDumpSuffix), Want::Detail);
      if (full && full->round == (*held)->round) *held = std::move(full);
    }
  }
}

void Roster::drop_saved(bool detail_only) {
  for (auto& [name, peer] : peers_) {
    if (!detail_only) peer.saved.reset();
    if (peer.saved) peer.saved->detail.reset();
    if (peer.latest) peer.latest->detail.reset();
  }
}

Report Roster::judge(bool with_saved) const {
  std::vector<const Snapshot*> snapshots;
  for (const auto& [name, peer] : peers_) {
    if (peer.member && peer.latest) snapshots.push_back(&*peer.latest);
    if (peer.member && peer.saved && with_saved) snapshots.push_back(&*peer.saved);
  }
  for (Report& report : analyze(snapshots)) {
    const auto is_own = [&](const RankInfo& rank) { return rank.snapshot->instance == own_instance_; };
    if (std::ranges::any_of(report.ranks, is_own)) return std::move(report);
  }
  return {};
}

bool Roster::knows(uint64_t instance) const {
  const Report report = judge(false);
  return std::ranges::any_of(report.ranks,
                             [&](const RankInfo& rank) { return rank.snapshot->instance == instance; });
}

}  // namespace hangtrace
