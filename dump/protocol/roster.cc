#include "dump/protocol/roster.h"

#include <unordered_set>

#include "dump/analysis/analyze.h"
#include "dump/analysis/grouping.h"
#include "dump/format/names.h"
#include "dump/protocol/contact.h"

namespace hangtrace {
namespace {

constexpr size_t kSmallJob = 16;  // the reporter holds this many histories at once
constexpr size_t kLinksPerPass = 64;
// A communicator that is being created lacks members for a while without any being hidden.
constexpr int kPassesBeforeALink = 2;

std::string stem_of(const std::string& name) { return name.substr(0, name.rfind('.')); }

}  // namespace

const Roster::Process* Roster::find(uint64_t instance) const {
  const auto found = processes_.find(instance);
  return found != processes_.end() ? &found->second : nullptr;
}

bool Roster::knows(uint64_t instance) const {
  const Process* process = find(instance);
  return process != nullptr && process->ours &&
         !(process->outdated && std::ranges::any_of(process->latest.memberships, &Membership::reused_id));
}

bool Roster::has_outdated() const {
  return std::ranges::any_of(processes_, [](const auto& entry) {
    return entry.second.outdated && !entry.second.progress_at_silence;
  });
}

// A write that was held up may land after a later one.
Roster::Process& Roster::update(Snapshot snapshot, Time now, bool recent) {
  const auto [entry, added] = processes_.try_emplace(snapshot.instance);
  Process& process = entry->second;
  if (added) grew_ = now;
  homes_.insert(snapshot.home);
  if (added || snapshot.pulse > process.latest.pulse) {
    process.changed = now;
    if (recent) process.heard = now;
    process.progress_at_silence.reset();
    process.outdated = process.frozen = false;
  }
  if (added || !is_newer(process.latest, snapshot)) process.latest = std::move(snapshot);
  return process;
}

void Roster::take_node(const Input& in, std::vector<Snapshot> snapshots) {
  forget_reports();
  own_ = in.self.instance();
  own_name_ = in.dump_name;
  for (const uint64_t instance : std::exchange(starting_here_, {})) processes_.at(instance).local = false;
  for (Snapshot& snapshot : snapshots) {
    if (snapshot.is_starting()) starting_here_.push_back(snapshot.instance);
    Process& process = update(std::move(snapshot), in.now, true);
    process.local = true;
    process.round_heard = in.now - process.latest.pulse <= kTogether + sight_.lag() ? ~0U : 0;
  }
  next_door_.clear();
  for (const Neighbour& neighbour : in.neighbours) {
    if (const auto sighting = sighting_of(neighbour, processes_.at(own_).latest.pulse, periods_))
      next_door_.push_back(*sighting);
  }
}

void Roster::take_names(const std::vector<std::string>& names) {
  for (auto& [stem, source] : sources_) source.has_dump = source.has_hang = false;
  for (const std::string& name : names) {
    if (name.ends_with(kStacksSuffix)) continue;
    Source& source = sources_[stem_of(name)];
    (name.ends_with(kHangSuffix) ? source.has_hang : source.has_dump) = true;
  }
  std::erase_if(sources_, [](const auto& entry) { return !entry.second.has_dump && !entry.second.has_hang; });
}

void Roster::take_heartbeat(Source& source, Dump dump, Time now) {
  const uint64_t author = dump.author().instance;
  const Time written = dump.author().pulse;
  const bool first = source.author == 0;
  const bool fresh = !first && written > source.written;
  const Process* known = find(author);
  if (fresh && dump.beat > source.beat && source.beat != 0 && known != nullptr && !known->local)
    sight_.note_change(now - source.read, written - source.written, dump.beat - source.beat - 1, now,
                       periods_);
  source.read = now;
  // Its author's node has been silent for as long as its notice has, but only a look of one's own may blame.
  const bool backdated = first && author == backdated_.first;
  if (first || fresh) source.changed = backdated ? backdated_.second : now;
  if (!first && !fresh && !dump.author().gone && !dump.author().exited) return;
  source.author = author;
  source.beat = dump.beat;
  source.written = written;
  source.processes.clear();
  last_round_heard_ = std::max(last_round_heard_, dump.round_heard);
  for (Snapshot& snapshot : dump.snapshots) {
    const Duration behind = written - snapshot.pulse;
    if (snapshot.gone) last_death_[snapshot.clock] = std::max(last_death_[snapshot.clock], snapshot.died);
    const Time dead_by = snapshot.gone
                             ? now - std::max(written - std::max(snapshot.died, snapshot.pulse), Duration{})
                             : kNever;
    source.processes.push_back(snapshot.instance);
    Process& process = update(std::move(snapshot), now, fresh);
    process.frozen = behind > periods_.stale && written - process.latest.pulse > periods_.stale;
    process.dead_by = std::min(process.dead_by, dead_by);
    // One that its spokesman finds frozen has given all the answer that it will.
    if ((behind <= kTogether || behind > periods_.stale) && !process.local)
      process.round_heard = std::max(process.round_heard, dump.round_heard);
    if (backdated && process.heard == kLongAgo)
      process.changed = std::max(backdated_.second, now - sight_.silence(periods_) + periods_.late);
  }
}

void Roster::take(const std::string& name, Dump dump, Time now) {
  forget_reports();
  Source& source = sources_[stem_of(name)];
  if (!name.ends_with(kHangSuffix)) {
    source.has_dump = true;
    take_heartbeat(source, std::move(dump), now);
    return;
  }
  source.hang_round = dump.author().round;
  last_round_heard_ = std::max(last_round_heard_, source.hang_round);
  for (Snapshot& snapshot : dump.snapshots) {
    const auto found = processes_.find(snapshot.instance);
    if (found == processes_.end()) continue;
    Process& process = found->second;
    if (process.saved && is_better_saved(*process.saved, snapshot)) continue;
    process.saved = std::move(snapshot);
    process.saved_in = name;
  }
}

void Roster::take_detail(Dump dump) {
  forget_reports();
  for (Snapshot& full : dump.snapshots) {
    if (!full.detail || !detail_wanted_.contains(full.instance)) continue;
    Process& process = processes_.at(full.instance);
    if (full.round != 0 && process.has_saved(full.round) && !is_better_saved(*process.saved, full)) {
      process.saved = std::move(full);
    } else if (full.round == 0 && (full.exited || full.gone)) {
      process.latest = std::move(full);
    }
  }
}

void Roster::drop_saved(bool detail_only) {
  forget_reports();
  for (auto& [instance, process] : processes_) {
    if (!detail_only) process.saved.reset();
    if (process.saved) process.saved->detail.reset();
    process.latest.detail.reset();
  }
}

// A frozen rank's GPU may finish what was queued, but has long done so when it turns silent. If more finishes
// after that, only its heartbeats are lost.
void Roster::judge_silences(Time began) {
  std::unordered_map<uint64_t, uint64_t> finished;  // collectives, by communicator
  const auto progress_around = [&](const Process& silent) {
    for (auto other = processes_.begin(), end = finished.empty() ? processes_.end() : other; other != end;
         ++other) {
      const Snapshot& snapshot = other->second.latest;
      for (const Channel& channel : snapshot.channels) {
        uint64_t& most = finished[snapshot.memberships[channel.membership].id];
        if (channel.flow == Flow::Collective && !channel.blind) most = std::max(most, channel.finished);
      }
    }
    uint64_t sum = 0;
    for (const Membership& member : silent.latest.memberships) sum += finished[member.id];
    return sum;
  };
  current_ = true;
  for (auto& [instance, process] : processes_) {
    if (process.local || process.ended() || !process.ours) continue;
    if (!process.progress_at_silence && !process.frozen &&
        began - std::max(process.changed, sight_.blinded()) <= sight_.silence(periods_)) {
      process.outdated = began - process.changed > periods_.stale;
      current_ = current_ && began - process.heard <= periods_.late + periods_.tick + sight_.lag();
      continue;
    }
    const uint64_t progress = progress_around(process);
    if (!process.progress_at_silence) process.progress_at_silence = progress;
    // One operation proves nothing: a root need not wait for its receivers.
    process.outdated = progress > *process.progress_at_silence + 1;
  }
}

void Roster::count_members() {
  struct Members {
    int64_t unheard = 0;
    bool running = true;
  };
  std::unordered_map<uint64_t, Members> all;
  for (const auto& [instance, process] : processes_) {
    for (const Membership& member : process.latest.memberships) {
      Members& members =
          all.try_emplace(member.alias != 0 ? member.alias : member.id, member.size).first->second;
      --members.unheard;
      members.running = members.running && member.state <= MemberState::Ready;
    }
  }
  std::map<uint64_t, int> lacking;
  for (const auto& [id, members] : all) {
    if (members.unheard > 0) lacking[id] = members.running ? lacking_[id] + 1 : 0;
  }
  lacking_ = std::move(lacking);
}

// A process that was known by its launcher's job may have gone on to communicators that are not this one's.
void Roster::forget_those_that_moved() {
  const auto may_move = [](const auto& entry) {
    return !entry.second.local && entry.second.latest.is_starting();
  };
  if (std::ranges::none_of(processes_, may_move)) return;
  std::unordered_set<uint64_t> listed;
  for (const auto& [stem, source] : sources_) listed.insert(source.processes.begin(), source.processes.end());
  std::erase_if(processes_,
                [&](const auto& entry) { return may_move(entry) && !listed.contains(entry.first); });
}

void Roster::finish_pass(Time began) {
  forget_reports();
  forget_those_that_moved();
  passed_ = began;
  count_members();
  judge_silences(began);
}

std::vector<Sighting> Roster::sightings(Time now) const {
  std::vector<Sighting> seen;
  for (const auto& [instance, process] : processes_) {
    if (process.local || process.latest.exited || !process.ours) continue;
    if (process.latest.gone && process.dead_by <= now) {
      seen.push_back({instance, true, now - process.dead_by, process.latest.pulse});
    } else if (!process.latest.gone && (process.progress_at_silence || process.outdated)) {
      seen.push_back({instance, false, now - process.changed, process.latest.pulse, process.outdated});
    }
  }
  return seen;
}

Search Roster::search(const Input& in) const {
  Search search{{homes_.begin(), homes_.end()}, {in.anchor->id}};
  if (!homes_.contains(in.home)) search.homes.push_back(in.home);
  for (const auto& [id, passes] : lacking_) search.communicators.push_back(id);
  return search;
}

// Two parts of a job that do not know each other's homes both lack members of a communicator between them.
std::vector<uint64_t> Roster::links_to_make() {
  std::vector<std::pair<int, uint64_t>> oldest;
  for (const auto& [id, passes] : lacking_) {
    if (passes >= kPassesBeforeALink && !homes_.contains(id)) oldest.emplace_back(-passes, id);
  }
  std::ranges::sort(oldest);
  std::vector<uint64_t> links;
  for (size_t i = 0; i < std::min(oldest.size(), kLinksPerPass); ++i) {
    links.push_back(oldest[i].second);
    lacking_[links.back()] = 0;
  }
  return links;
}

// A dump that is no heartbeat, or no longer one, is read again only when nobody else tells of its author.
std::vector<std::string> Roster::heartbeats_to_read(Time now, bool all) const {
  std::vector<std::string> names;
  for (const auto& [stem, source] : sources_) {
    const Process* author = find(source.author);
    const bool beating = source.beat != 0 && source.read - source.changed <= sight_.patience(periods_);
    const bool wanted =
        author == nullptr ||
        (!author->ended() && (all || beating || (author->ours && now - author->changed > periods_.late)));
    std::string name = stem + std::string(kDumpSuffix);
    if (source.has_dump && wanted && name != own_name_) names.push_back(std::move(name));
  }
  return names;
}

std::vector<std::string> Roster::saved_to_read(uint32_t round) const {
  const auto lacks_it = [&](uint64_t instance) {
    const Process& process = processes_.at(instance);
    return !process.has_saved(round) && !process.ended();
  };
  std::vector<std::string> names;
  for (const auto& [stem, source] : sources_) {
    const bool is_own = own_name_.starts_with(stem);
    if (source.has_hang &&
        (source.hang_round != round || is_own || std::ranges::any_of(source.processes, lacks_it)))
      names.push_back(stem + std::string(kHangSuffix));
  }
  return names;
}

std::vector<std::string> Roster::details_to_read(const std::vector<const Snapshot*>& wanted) {
  const bool small = static_cast<size_t>(std::ranges::count_if(
                         processes_, [](const auto& entry) { return entry.second.ours; })) <= kSmallJob;
  const auto is_wanted = [&](const Snapshot& snapshot) {
    return !snapshot.detail && (small || std::ranges::binary_search(wanted, &snapshot));
  };
  std::set<std::string> names;
  detail_wanted_.clear();
  for (const auto& [instance, process] : processes_) {
    const bool saved = process.ours && process.saved && is_wanted(*process.saved);
    const bool last = process.ours && process.ended() && is_wanted(process.latest);
    if (saved) names.insert(process.saved_in);
    if (last) names.insert(file_name(process.latest));
    if (saved || last) detail_wanted_.insert(instance);
  }
  return {names.begin(), names.end()};
}

bool Roster::has_answered(const Process& process, uint32_t round) {
  return process.ended() || process.progress_at_silence || process.has_saved(round) ||
         process.round_heard >= round;
}

Roster::Count Roster::count(uint32_t round, uint64_t but_clock) const {
  Count count;
  for (const auto& [instance, process] : processes_) {
    if (!process.ours || process.ended() || (but_clock != 0 && process.latest.clock == but_clock)) continue;
    ++count.running;
    count.saved += process.has_saved(round) ? 1 : 0;
    count.awaited += process.has_saved(round) || process.progress_at_silence ? 0 : 1;
    count.unanswered += has_answered(process, round) ? 0 : 1;
  }
  return count;
}

std::optional<Seniority> Roster::first_rival(Time now) const {
  std::optional<Seniority> first;
  for (const auto& [stem, source] : sources_) {
    const Process* author = find(source.author);
    if (source.beat == 0 || author == nullptr || author->local || !author->ours || author->ended() ||
        author->latest.anchor() == nullptr)
      continue;
    const Time heard =
        std::max({source.changed, source.author == backdated_.first ? backdated_.second : kLongAgo,
                  author->progress_at_silence ? kLongAgo : sight_.blinded()});
    if (passed_ - heard > sight_.patience(periods_)) continue;
    // After a death a node's heartbeats come quickly, unless the launcher has ended the rest of it.
    const auto death = last_death_.find(author->latest.clock);
    if (death != last_death_.end() &&
        author->latest.pulse < death->second + periods_.eager_for - periods_.doomed &&
        now - author->changed > periods_.doomed + sight_.lag())
      continue;
    const Seniority seniority{author->latest.launcher_rank, author->latest.anchor()->rank, source.author};
    if (!first || seniority < *first) first = seniority;
  }
  return first;
}

const Report& Roster::judge(Basis basis, uint32_t round) {
  std::optional<Report>& judged = reports_[static_cast<size_t>(basis)];
  if (judged) return *judged;
  Snapshot& own = processes_.at(own_).latest;
  own.sightings = sightings(own.pulse);
  own.sightings.insert(own.sightings.end(), next_door_.begin(), next_door_.end());
  std::vector<const Snapshot*> snapshots;
  for (const auto& [instance, process] : processes_) {
    if (basis == Basis::Answers && instance != own_ && !has_answered(process, round)) continue;
    snapshots.push_back(&process.latest);
    if (process.saved && process.saved->round >= first_round_ && basis != Basis::Heartbeats)
      snapshots.push_back(&*process.saved);
  }
  judged.emplace();
  for (Report& report : analyze(snapshots)) {
    const auto is_own = [&](const RankInfo& rank) { return rank.snapshot->instance == own_; };
    if (std::ranges::any_of(report.ranks, is_own)) judged = std::move(report);
  }
  if (basis == Basis::Heartbeats) {
    for (auto& [instance, process] : processes_) process.ours = process.outdated;
    for (const RankInfo& rank : judged->ranks) processes_.at(rank.snapshot->instance).ours = true;
  }
  return *judged;
}

}  // namespace hangtrace
