#include "dump/protocol/spokesman.h"

#include <bit>

#include "dump/format/names.h"
#include "dump/protocol/contact.h"

namespace hangtrace {
namespace {

// The same for the same process and moment, so that a run can be repeated.
Duration random_up_to(Duration limit, const Input& in) {
  const uint64_t random = combine(in.self.instance(), static_cast<uint64_t>(in.now.count()));
  return Duration(static_cast<int64_t>(random % static_cast<uint64_t>(limit.count() + 1)));
}

uint64_t count_kept(const Input& in) {
  uint64_t count = in.self.kept;
  for (const Neighbour& neighbour : in.neighbours) count += neighbour.kept;
  return count;
}

}  // namespace

bool is_on_this_node(const Input& in, uint64_t instance) {
  return instance == in.self.instance() ||
         std::ranges::count(in.neighbours, instance, &Neighbour::instance) != 0;
}

Time last_death(const Input& in) {
  Time last = kLongAgo;
  for (const Neighbour& neighbour : in.neighbours) last = std::max(last, neighbour.died.value_or(kLongAgo));
  return last;
}

void Spokesman::take_results(const Input& in) {
  const Results& results = in.results;
  if (std::exchange(anchor_, in.anchor->id) != anchor_) {
    notice_.reset();
    quiet_since_ = in.now;
    hurried_ = true;
  } else if (results.notice) {
    read_notice(in);
  }
  if (const uint64_t asked = owner_in(results.ask.value_or(""));
      asked != 0 && std::exchange(asked_, asked) != asked)
    asked_at_ = in.now;
  if (results.saved_arrived == true) uploaded_ = uploading_;
  if (results.saved_arrived == false) upload_failed_ = in.now;
  if (!results.heartbeat_arrived) return;
  arrives_ = results.heartbeat_arrived;
  if (arrives()) {
    ++beats_;
    arrived_ = published_;
  }
  overdue_at_ = kNever;
  for (const Snapshot& snapshot : results.gathered) {
    const Operation* wait = snapshot.longest_wait();
    if (wait == nullptr || wait->waited >= periods_.timeout) continue;
    // A neighbour's snapshot is as of its last pulse.
    const Time at = snapshot.pulse - wait->waited + periods_.timeout + pulse_period(periods_.timeout);
    if (at > in.now) overdue_at_ = std::min(overdue_at_, at);
  }
}

void Spokesman::read_notice(const Input& in) {
  std::optional<Notice> read = decode_notice(*in.results.notice);
  const Duration read_apart = in.now - std::exchange(notice_read_, in.now);
  if (!read || read->author.instance == in.self.instance()) return;
  const bool same_author = notice_ && notice_->author.instance == read->author.instance;
  if (same_author && read->serial <= notice_->serial) return;
  if (same_author && !is_on_this_node(in, read->author.instance)) {
    sight_.note_change(read_apart, read->written - notice_->written, read->serial - notice_->serial - 1,
                       in.now, periods_);
  }
  // Under NCCL_COMM_ID a notice that stands still may be an earlier run's.
  trusted_ = notice_.has_value() || !in.anchor->reused_id;
  notice_changed_ = quiet_since_ = in.now;
  if (trusted_) round_heard_ = std::max(round_heard_, read->episode.round);
  notice_ = std::move(read);
}

void Spokesman::hear_own(const Notice& notice, Time now) {
  notice_ = notice;
  trusted_ = true;
  notice_changed_ = quiet_since_ = now;
  round_heard_ = std::max(round_heard_, notice.episode.round);
}

bool Spokesman::is_author_next_door_and_ended(const Input& in) const {
  return notice_ && std::ranges::any_of(in.neighbours, [&](const Neighbour& neighbour) {
           return neighbour.instance() == notice_->author.instance && neighbour.ended;
         });
}

// Higher ranks wait longer, so that a large job does not all read everything at once.
Time Spokesman::turn(const Input& in) const {
  const bool resigned = notice_ && notice_->resigned;
  if (is_author_next_door_and_ended(in) || (resigned && is_on_this_node(in, notice_->deputy)))
    return kLongAgo;
  const auto seniors = static_cast<uint32_t>(in.anchor->rank);
  const Duration patience = notice_ && trusted_ && !resigned ? sight_.patience(periods_) : Duration{};
  return quiet_since() + patience + static_cast<int64_t>(std::bit_width(seniors)) * periods_.tick;
}

// The report of a death does not wait for all dumps.
uint32_t Spokesman::wanted_round(const Input& in) const {
  if (!notice_ || !trusted_ || notice_->resigned || is_author_next_door_and_ended(in)) return 0;
  const Episode& episode = notice_->episode;
  return episode.collecting || (episode.open && episode.verdict == Verdict::Dead) ? episode.round : 0;
}

Relay Spokesman::relay(const Input& in) const {
  Relay relay{.arrived = arrived_,
              .round = wanted_round(in),
              .lag = sight_.cache_lag(),
              .asked = asked_ != 0 ? asked_ : in.relay.asked};
  if (!notice_ || !trusted_) return relay;
  if (notice_->episode.collecting || notice_->episode.open) relay.heard = notice_changed_;
  relay.half_blind = notice_->half_blind && !notice_->resigned && !is_author_next_door_and_ended(in);
  relay.alarm = notice_->alarm;
  relay.blamed = notice_->episode.blamed;
  // With ids that are reused, the notice may be about the run before this one.
  if (notice_->aborting && (in.self.saved_round == notice_->episode.round || !in.anchor->reused_id))
    relay.abort = {notice_changed_ + notice_->abort_in, notice_->abort_certain};
  return relay;
}

Publish Spokesman::describe_node(const Input& in, std::vector<Sighting> sightings) const {
  Publish publish{.sightings = std::move(sightings),
                  .sighted = in.now,
                  .round_heard = round_heard_,
                  .stacks = contact_of(in.relay, in.now, periods_) == Contact::Broken,
                  .cut_off = arrives_ == false};
  for (const Neighbour& neighbour : in.neighbours) {
    publish.neighbours.push_back(neighbour.instance());
    if (const auto sighting = sighting_of(neighbour, in.now, periods_))
      publish.sightings.push_back(*sighting);
  }
  return publish;
}

void Spokesman::salvage(const Input& in, Errands& errands) {
  for (const Neighbour& neighbour : in.neighbours) {
    if (neighbour.died && salvaged_.insert(neighbour.instance()).second)
      errands.salvage.push_back(neighbour.instance());
  }
}

// A neighbour that is dead or frozen cannot save its dump, so that is made from its live file.
std::optional<std::vector<uint64_t>> Spokesman::ready_to_upload(const Input& in, Output& out) {
  const uint32_t round = wanted_round(in);
  if (round == 0 || in.self.saved_round != round) return std::nullopt;
  if (round_began_.first != round) round_began_ = {round, in.now};
  Upload upload{round, {}};
  bool all = true;
  for (const Neighbour& neighbour : in.neighbours) {
    const bool ready = neighbour.saved_round == round || sighting_of(neighbour, in.now, periods_);
    if (ready) upload.second.push_back(neighbour.instance());
    all = all && (ready || neighbour.ended);
  }
  if (upload == uploaded_) return std::nullopt;
  const Time due =
      std::max(all ? kLongAgo : round_began_.second + periods_.straggler, upload_failed_ + periods_.tick);
  if (in.now >= due) return upload.second;
  out.wake_by(due);
  return std::nullopt;
}

// The processes of a node tend to take them together.
bool Spokesman::has_stacks_to_hand_in(const Input& in, Output& out) {
  if (count_kept(in) == kept_uploaded_ || !arrives()) return false;
  kept_since_ = std::min(kept_since_, in.now);
  const Time due = kept_since_ + periods_.gathering;
  if (in.now < due) out.wake_by(due);
  return in.now >= due;
}

void Spokesman::note_news(const Input& in) {
  uint64_t news = in.self.news;
  for (const Neighbour& neighbour : in.neighbours)
    news += combine(neighbour.instance(), 2 * neighbour.news + (neighbour.ended ? 1 : 0));
  if (std::exchange(news_, news) != news || in.now >= overdue_at_) hurried_ = true;
  if (hurried_) overdue_at_ = kNever;
}

// The nodes of a job tend to have news at the same moment.
Time Spokesman::soon(const Input& in) const {
  if (periods_.gap == periods_.tick && periods_.exit_spread != Duration{}) return kNever;
  const Duration spread = periods_.exit_spread != Duration{} ? random_up_to(periods_.gap, in) : Duration{};
  return std::max(in.now + spread, visited_ + periods_.gap);
}

void Spokesman::speak(const Input& in, const std::function<std::vector<Sighting>()>& sightings, Output& out) {
  note_news(in);
  const bool eager = in.now < last_death(in) + periods_.eager_for;
  const std::optional<std::vector<uint64_t>> upload = ready_to_upload(in, out);
  const bool has_stacks = has_stacks_to_hand_in(in, out);
  if (hurried_ || upload || has_stacks) extra_visit_ = std::min(extra_visit_, soon(in));
  Time due = std::min(next_tick_, extra_visit_);
  if (eager) due = std::min(due, visited_ < last_death(in) ? in.now : visited_ + periods_.eager_beat);
  // An abort can be called off until the end.
  if (const auto& order = in.countdown.order(); order && order->end > in.now) {
    const Duration left = order->end - visited_ - periods_.decision - periods_.last_dump;
    due = std::min(due, visited_ + std::max(left / 4, periods_.gap));
  }
  out.wake_by(std::min(due, overdue_at_));
  if (in.now < due && !in.flush) return;

  if (next_tick_ == kLongAgo) next_tick_ = in.now + random_up_to(periods_.tick, in);
  if (next_tick_ <= in.now) next_tick_ += ((in.now - next_tick_) / periods_.tick + 1) * periods_.tick;
  visited_ = in.now;
  extra_visit_ = kNever;
  Errands& errands = out.errands;
  errands.notice = note_name(anchor_, kNoticeSuffix);
  if (upload) {
    errands.saved = describe_node(in, sightings());
    errands.saved->round = wanted_round(in);
    errands.saved->neighbours = *upload;
    uploading_ = {errands.saved->round, *upload};
  }
  if (has_stacks) {
    errands.kept = describe_node(in, {});
    errands.kept->kept = has_stacks_file_ = true;
    errands.kept->history = in.now < asked_at_ + periods_.stale;
    kept_uploaded_ = count_kept(in);
    kept_since_ = kNever;
  } else if (has_stacks_file_ && uploaded_.first != 0 && uploaded_.first == wanted_round(in) &&
             in.now > asked_at_ + periods_.timeout) {
    // The round's dumps say more, and a reader of a large job has enough to do.
    errands.withdraw.push_back(stacks_name(in.dump_name));
    has_stacks_file_ = false;
  }
  if (in.now >= next_ask_poll_) {
    errands.ask = note_name(anchor_, kAskSuffix);
    next_ask_poll_ = in.now + periods_.ask_poll - periods_.tick * 3 / 4 + 4 * sight_.lag();
  }
  if (!std::exchange(hurried_, false) && !eager && !in.flush && arrives() && in.now < next_beat_) return;
  errands.heartbeat = describe_node(in, sightings());
  errands.heartbeat->beat = beats_ + 1;
  if (anchor_ != in.home) errands.links.push_back(anchor_);
  salvage(in, errands);
  published_ = in.now;
  next_beat_ = in.now + periods_.heartbeat - periods_.tick * 3 / 4;
}

}  // namespace hangtrace
