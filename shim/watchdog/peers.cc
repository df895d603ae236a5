#include "shim/watchdog/peers.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "dump/analysis/analyze.h"
#include "dump/format/names.h"
#include "dump/format/periods.h"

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

void Peers::fetch(std::span<Entry* const> entries, Clock::time_point now) {
  std::vector<std::string> names;
  names.reserve(entries.size());
  for (Entry* entry : entries) {
    entry->second.fetched = now;
    names.push_back(entry->first + std::string(kDumpSuffix));
  }
  exchange_.get(names, Want::State, [&](size_t index, Snapshot snapshot) {
    Peer& peer = entries[index]->second;
    // A write that was held up may land after a later one.
    if (snapshot.pulse < peer.pulse && peer.latest && !snapshot.gone) return;
    if (snapshot.pulse != peer.pulse) {
      const bool first = peer.pulse == Duration{};
      peer.changed = first && snapshot.instance == backdated_.first ? backdated_.second : now;
      peer.pulse = snapshot.pulse;
      if (peer.freshness == Freshness::SeenOnce) peer.freshness = Freshness::Fresh;
      peer.progress_at_silence.reset();
    }
    peer.freshness = std::max(peer.freshness, Freshness::SeenOnce);
    peer.ended = snapshot.exited || snapshot.gone;
    peer.communicators = communicators_of(snapshot);
    peer.latest = std::move(snapshot);
  });
}

// Adds the processes that share a communicator with a member, until there are no more.
std::vector<uint64_t> Peers::link(const Snapshot& own, Clock::time_point now) {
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
    for (Entry& entry : peers_) {
      Peer& peer = entry.second;
      if (peer.member ||
          std::ranges::none_of(peer.communicators, [&](uint64_t id) { return unheard.contains(id); }))
        continue;
      if (!peer.latest) fetch(std::array{&entry}, now);
      if (!peer.latest) continue;
      admit(*peer.latest);
      grew = peer.member = true;
      disturbed_ = now;
    }
  }
  // Under NCCL_COMM_ID an earlier run's members would be counted too.
  complete_ = std::ranges::none_of(own.memberships, &Membership::reused_id) &&
              std::ranges::all_of(unheard, [](const auto& entry) { return entry.second <= 0; });
  std::vector<uint64_t> communicators;
  communicators.reserve(unheard.size());
  for (const auto& [id, count] : unheard) communicators.push_back(id);
  return communicators;
}

// A frozen rank's GPU may finish what was queued, but has long done so when its heartbeat turns stale.
bool Peers::works_unheard(Peer& peer) {
  if (!progress_) {
    progress_.emplace();
    for (const auto& [name, other] : peers_) {
      if (!other.latest) continue;
      for (const Channel& channel : other.latest->channels) {
        if (channel.flow != Flow::Collective || channel.blind) continue;
        uint64_t& finished = (*progress_)[other.latest->memberships[channel.membership].id];
        finished = std::max(finished, channel.finished);
      }
    }
  }
  uint64_t progress = 0;
  for (const uint64_t id : peer.communicators) progress += (*progress_)[id];
  if (!peer.progress_at_silence) peer.progress_at_silence = progress;
  // One operation proves nothing: a root need not wait for its receivers.
  return progress > *peer.progress_at_silence + 1;
}

void Peers::check(Peer& peer, const Snapshot& own, uint32_t collecting_round, Clock::time_point now) {
  const ProcessId id{peer.latest->instance, peer.latest->pid};
  peer.can_answer = !peer.ended;
  if (peer.latest->exited) return;
  const Duration beat = heartbeat_period(peer.latest->timeout);
  const bool here = peer.latest->clock == own.clock;
  const Duration silence = now - peer.changed;
  if (here && own.pulse - peer.latest->pulse <= 2 * beat) peer.freshness = Freshness::Fresh;
  const bool fresh = peer.freshness == Freshness::Fresh;
  const bool late = silence > 2 * beat;
  std::optional<Neighbours::News> news;
  if (late || here) news = neighbours_.look_for(id, collecting_round, late || peer.ended || !fresh);
  if (here && !peer.ended && !(news && news->snapshot.gone)) running_here_.push_back(id);
  if (news) {
    peer.latest = std::move(news->snapshot);
    const bool mute = silence > stale_after(peer.latest->timeout);
    if (mute) mute_.push_back(id.instance);
    peer.can_answer = !mute && !news->sighting && !peer.latest->exited;
    if (news->sighting) sightings_.push_back(*news->sighting);
    return;
  }
  if (late && silent_.size() < kMaxSilent) silent_.push_back(id);
  if (silence > stale_after(peer.latest->timeout) || peer.latest->gone) {
    const bool gone = peer.latest->gone;
    sightings_.push_back({id.instance, gone, silence, peer.latest->pulse, !gone && works_unheard(peer)});
    peer.can_answer = false;
  } else {
    current_ = current_ && fresh;
    fading_ = fading_ || late;
  }
}

// Whatever kept this process from the exchange may have kept the others from it too.
void Peers::excuse_silences(Clock::time_point now) {
  const bool failed = std::exchange(failures_, exchange_.failures()) != exchange_.failures();
  const Duration away = now - refreshed_;
  if (!failed && away <= stale_after(timeout_) / 2) return;
  if (failed) disturbed_ = now;
  for (auto& [name, peer] : peers_) {
    if (peer.progress_at_silence) continue;
    peer.changed = failed ? now : std::min(now, peer.changed + away - heartbeat_period(timeout_));
    if (failed || away > stale_after(timeout_)) peer.freshness = Freshness::Unseen;
  }
}

void Peers::read_heartbeats(const std::string& own_name, Clock::time_point now) {
  std::vector<Entry*> wanted;
  for (std::string& name : exchange_.list()) {
    if (!name.ends_with(kDumpSuffix)) continue;
    name.resize(name.size() - kDumpSuffix.size());
    if (name == own_name) continue;
    Entry& entry = *peers_.try_emplace(std::move(name), Peer{.changed = now}).first;
    Peer& peer = entry.second;
    if (std::exchange(peer.listed, true)) continue;
    const bool may_join = !complete_ && (now - peer.changed < timeout_ || now - peer.fetched > timeout_);
    if (!peer.ended && (peer.member || may_join || peer.communicators.empty())) wanted.push_back(&entry);
  }
  fetch(wanted, now);
}

void Peers::refresh(Snapshot own, uint32_t collecting_round) {
  const Clock::time_point now = Clock::now();
  on_heartbeats_.reset();
  on_saved_.reset();
  progress_.reset();
  excuse_silences(now);
  refreshed_ = now;
  own_instance_ = own.instance;
  const std::string own_name = dump_stem(own);
  Peer& self = peers_[own_name];
  self.member = true;
  const Snapshot& kept = self.latest.emplace(std::move(own));

  for (auto& [name, peer] : peers_) peer.listed = false;
  for (bool more = true; more;) {
    read_heartbeats(own_name, now);
    const std::vector<uint64_t> communicators = link(kept, now);
    more = !complete_ && exchange_.follow(communicators);
  }
  std::erase_if(peers_, [](const Entry& entry) { return !entry.second.listed && !entry.second.member; });
  for (auto& [name, peer] : peers_) {
    if (!peer.member) peer.latest.reset();
  }
  excuse_silences(now);

  sightings_.clear();
  mute_.clear();
  silent_.clear();
  running_here_.clear();
  current_ = true;
  fading_ = false;
  for (auto& [name, peer] : peers_) {
    if (peer.latest && &peer != &self) check(peer, kept, collecting_round, now);
  }
  std::vector<Sighting>& seen = self.latest->sightings;
  seen.insert(seen.end(), sightings_.begin(), sightings_.end());
}

bool Peers::collect(uint32_t round) {
  const auto has_it = [round](const Peer& peer) { return peer.saved && peer.saved->round == round; };
  std::vector<Peer*> lacking;
  std::vector<std::string> names;
  for (auto& [name, peer] : peers_) {
    if (!peer.member || has_it(peer)) continue;
    lacking.push_back(&peer);
    names.push_back(name + std::string(kHangSuffix));
  }
  on_saved_.reset();
  exchange_.get(names, Want::State,
                [&](size_t index, Snapshot saved) { lacking[index]->saved = std::move(saved); });
  return std::ranges::all_of(lacking, [&](const Peer* peer) { return has_it(*peer) || !peer->can_answer; });
}

bool Peers::holds_saved(uint32_t round) const {
  return std::ranges::any_of(
      peers_, [&](const auto& entry) { return entry.second.saved && entry.second.saved->round == round; });
}

std::pair<size_t, size_t> Peers::count_saved(uint32_t round) {
  collect(round);
  std::pair<size_t, size_t> counts;
  for (const auto& [name, peer] : peers_) {
    if (!peer.member || !peer.latest || peer.latest->exited || peer.latest->gone) continue;
    counts.first += peer.saved && peer.saved->round == round ? 1 : 0;
    ++counts.second;
  }
  return counts;
}

void Peers::load_detail(const std::vector<const Snapshot*>& wanted) {
  const bool small = static_cast<size_t>(std::ranges::count_if(
                         peers_, [](const auto& entry) { return entry.second.member; })) <= kSmallJob;
  std::vector<Snapshot*> held;
  std::vector<std::string> names;
  for (auto& [name, peer] : peers_) {
    for (std::optional<Snapshot>* snapshot : {&peer.saved, &peer.latest}) {
      const bool is_saved = snapshot == &peer.saved;
      if (!*snapshot || (*snapshot)->detail || (!is_saved && !peer.ended)) continue;
      if (!small && !std::ranges::binary_search(wanted, &**snapshot)) continue;
      held.push_back(&**snapshot);
      names.push_back(name + std::string(is_saved ? kHangSuffix : kDumpSuffix));
    }
  }
  on_heartbeats_.reset();
  on_saved_.reset();
  exchange_.get(names, Want::Detail, [&](size_t index, Snapshot full) {
    if (full.round == held[index]->round) *held[index] = std::move(full);
  });
}

void Peers::drop_saved(bool detail_only) {
  on_saved_.reset();
  for (auto& [name, peer] : peers_) {
    if (!detail_only) peer.saved.reset();
    if (peer.saved) peer.saved->detail.reset();
    if (peer.latest) peer.latest->detail.reset();
  }
}

const Report& Peers::judge(bool with_saved) {
  std::optional<Report>& judged = with_saved ? on_saved_ : on_heartbeats_;
  if (judged) return *judged;
  std::vector<const Snapshot*> snapshots;
  for (const auto& [name, peer] : peers_) {
    if (peer.member && peer.latest) snapshots.push_back(&*peer.latest);
    if (peer.member && peer.saved && with_saved) snapshots.push_back(&*peer.saved);
  }
  for (Report& report : analyze(snapshots)) {
    const auto is_own = [&](const RankInfo& rank) { return rank.snapshot->instance == own_instance_; };
    if (std::ranges::any_of(report.ranks, is_own)) return judged.emplace(std::move(report));
  }
  return judged.emplace();
}

bool Peers::knows(uint64_t instance) {
  return std::ranges::any_of(judge(false).ranks,
                             [&](const RankInfo& rank) { return rank.snapshot->instance == instance; });
}

}  // namespace hangtrace
