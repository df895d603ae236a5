// The reporter's office: when it surveys, whether it is the one to report, and its notice.
#include "dump/protocol/reporter.h"

#include <fmt/format.h>

#include "dump/format/names.h"
#include "dump/protocol/findings.h"
#include "dump/report/words.h"

namespace hangtrace {

void Reporter::inherit(const Notice& notice, Time quiet_since) {
  if (std::exchange(last_inherited_, {notice.author.instance, notice.serial}) == last_inherited_) return;
  inherited_ = notice;
  written_.clear();
  if (!notice.resigned) roster_.backdate(notice.author.instance, quiet_since);
}

void Reporter::take_office(const Input& in, const Report& now) {
  const std::optional<Seniority> rival = roster_.first_rival(in.now);
  const auto speaks_too = [&](const Neighbour& neighbour) {
    return !neighbour.ended && neighbour.seniority < in.self.seniority &&
           in.now - neighbour.arrived < periods_.takeover && in.now - neighbour.pulse < periods_.frozen;
  };
  leads_ = (!rival || in.self.seniority < *rival) && std::ranges::none_of(in.neighbours, speaks_too);
  Episode& episode = notice_.episode;
  // The notice may be left from an earlier run with the same ids.
  if (inherited_ && roster_.knows(inherited_->author.instance) &&
      std::pair(inherited_->episode.reports, inherited_->episode.round) >
          std::pair(episode.reports, episode.round)) {
    episode = inherited_->episode;
    episode.collecting = false;
    reported_.reset();
    if (episode.open) survey_.begin(Survey::Kind::Saved, in.now, episode.round);
  }
  inherited_.reset();
  notice_.author = in.self.seniority;
  notice_.deputy = rival ? rival->instance : 0;
  if (notice_.alarm == 0) notice_.alarm = in.relay.alarm != 0 ? in.relay.alarm : in.anchor->id;
  // Half of a job that is still being created may simply not have started.
  notice_.half_blind = 2 * now.ranks.size() + (is_being_created(now) ? 1 : 0) <= now.ranks_expected;
  std::set<uint64_t> anchors;
  for (const RankInfo& rank : now.ranks) {
    if (rank.presence != Presence::Gone) anchors.insert(rank.snapshot->anchor()->id);
  }
  if (!std::ranges::equal(anchors, anchors_)) written_.clear();
  anchors_.assign(anchors.begin(), anchors.end());
}

// Returns whether it did: a notice that says nothing new is written once per heartbeat.
bool Reporter::write_notice(const Input& in, Output& out) {
  // The others end later than this process until it commits, so that a job is ended whole or not at all.
  const bool committed = in.countdown.committed();
  notice_.aborting = order_.has_value();
  notice_.abort_certain = order_ && (order_->certain || committed);
  Notice content = notice_;
  content.serial = 0;
  content.written = content.abort_in = {};
  const Time due = notice_.written + periods_.heartbeat;
  if (std::exchange(written_, encode(content)) == written_ && in.now < due && !committed) {
    out.wake_by(due);
    return false;
  }
  const Duration margin = committed ? Duration{} : periods_.decision + 2 * sight_.lag();
  notice_.abort_in = order_ ? std::max(order_->end - in.now, Duration{}) + margin : Duration{};
  ++notice_.serial;
  notice_.written = in.now;
  const std::string bytes = encode(notice_);
  for (const uint64_t anchor : anchors_)
    out.errands.notes.push_back({note_name(anchor, kNoticeSuffix), bytes});
  return true;
}

// Without this, the next reporter would wait until the notice is stale.
const Notice& Reporter::resign(const Input& in, Output& out) {
  call_off(in, out);
  leads_ = false;
  notice_.resigned = true;
  notice_.episode.collecting = false;
  write_notice(in, out);
  notice_.resigned = false;
  resignation_ = notice_;
  resignation_.resigned = true;
  return resignation_;
}

const Notice& Reporter::confirm_abort(const Input& in, Output& out) {
  write_notice(in, out);
  return notice_;
}

void Reporter::evaluate(const Input& in, bool arrives, Output& out) {
  const Report& now = roster_.judge(Basis::Heartbeats);
  judged_ = in.now;
  has_judged_ = true;
  // Once a rank has failed during the countdown, the end stands.
  if (order_ && count_lost(now) > lost_at_abort_) {
    order_->certain = true;
    return;
  }
  take_office(in, now);
  const Episode& episode = notice_.episode;
  // An episode that was taken over is judged with its dumps.
  if (!leads_ || (!episode.collecting && survey_.is_under_way() && survey_.kind() == Survey::Kind::Saved))
    return;
  if (now.terminated && (episode.open || now.culprits.empty())) {
    // What is left of a job that hangtrace has ended has nothing to add.
    notice_.episode.open = true;
    notice_.episode.collecting = false;
  } else if (!episode.collecting) {
    follow_episode(now, in.now, out);
    if (task_ == Task::Watching && arrives && deserves_a_report(now, in.now)) begin_collecting(now, in.now);
  } else if (count_lost(now) != round_.lost && blame_of(now) != round_.blame &&
             now.verdict != Verdict::Healthy) {
    // The dumps of this round do not show who has been lost since.
    begin_collecting(now, in.now);
  } else if (has_collected(now, in.now)) {
    begin_announcing(in.now);
  }
  order_ ? reconsider_aborting(in, now, out) : consider_aborting(in, now, out);

  // Members are still starting, and only one that has been seen can be seen to die.
  const bool growing = std::exchange(heard_, now.ranks.size()) != heard_ || heard_ < now.ranks_expected;
  const bool troubled = now.verdict != Verdict::Healthy || longest_pending(now) > periods_.trouble;
  pace_ = episode.collecting ? periods_.tick
          : growing          ? periods_.growing_survey
          : troubled         ? periods_.troubled_survey
                             : periods_.heartbeat;
}

void Reporter::print_claimed(const Input& in, Output& out) {
  if (!is_claiming()) return;
  const Task task = std::exchange(task_, Task::Watching);
  if (in.results.claimed == false) return;
  if (task == Task::ClaimingReport) {
    out.report = &*report_;
    out.routine = routine_;
  } else {
    const std::string when =
        reported_ ? fmt::format(", {} after the report", duration_text(in.now - *reported_)) : "";
    out.lines.push_back("recovered: the job is moving again" + when);
  }
}

// Returns whether there is a whole pass to judge.
bool Reporter::take_results(Input& in, Output& out) {
  const bool has_report = task_ == Task::ClaimingReport;
  print_claimed(in, out);
  // Nothing may change the snapshots that the report points into.
  if (has_report) return false;
  if (std::exchange(drops_saved_, false) || report_) roster_.drop_saved(notice_.episode.open);
  report_.reset();
  if (!survey_.take_results(in)) return false;
  if (survey_.kind() == Survey::Kind::Details) {
    announce(in.now, out);
    return false;
  }
  if (survey_.kind() == Survey::Kind::Saved) round_.read = survey_.began();
  return true;
}

// While dumps are collected, passes over those and over the heartbeats take turns.
void Reporter::plan_next_pass(const Input& in, Output& out) {
  const bool urgent = order_ || in.now < eager_until_;
  const Time heartbeats =
      heartbeats_began_ + (urgent ? std::max(periods_.urgent_survey, periods_.judging) : pace_);
  const Time saved =
      notice_.episode.collecting ? saved_began_ + std::max(periods_.urgent_survey, periods_.judging) : kNever;
  out.wake_by(std::min(heartbeats, saved));
  if (in.now >= saved && (in.now < heartbeats || saved_began_ <= heartbeats_began_)) {
    survey_.begin(Survey::Kind::Saved, saved_began_ = in.now, notice_.episode.round);
  } else if (in.now >= heartbeats) {
    survey_.begin(Survey::Kind::Heartbeats, heartbeats_began_ = in.now);
  }
}

const Notice* Reporter::step(Input& in, bool arrives, Output& out) {
  const bool led = leads_;
  const bool has_node = !in.results.gathered.empty();
  const bool passed = take_results(in, out);
  // A death cannot wait for the end of a long pass.
  const bool urgent = has_judged_ &&
                      (in.now < eager_until_ || (notice_.episode.collecting && round_.for_a_death)) &&
                      in.now >= judged_ + std::max(periods_.urgent_survey, periods_.judging);
  if (task_ == Task::Watching && !report_ && (passed || (urgent && has_node && survey_.is_under_way())))
    evaluate(in, arrives, out);
  if (order_ && in.now > order_->end && !in.countdown.committed()) call_off(in, out);

  if (task_ == Task::LoadingDetail && !survey_.is_under_way()) announce(in.now, out);
  if (task_ == Task::Watching && !report_ && !survey_.is_under_way()) plan_next_pass(in, out);
  if (report_) {
    out.wake = in.now;
  } else {
    survey_.ask(in, out.errands);
    out.errands.gather = out.errands.gather || (urgent && !out.errands.dumps.empty());
  }
  if (led && !leads_) return &resign(in, out);
  // A first pass may take long, and meanwhile the other nodes should not all begin one.
  if (!has_judged_ && in.now - heartbeats_began_ >= periods_.tick && !inherited_) {
    notice_.author = in.self.seniority;
    notice_.alarm = in.anchor->id;
    anchors_ = {in.anchor->id};
  } else if (!leads_) {
    return nullptr;
  }
  // If this process died before it had spoken, the next would take the notice's word that it had.
  return !is_claiming() && write_notice(in, out) ? &notice_ : nullptr;
}

void Reporter::begin_last_look(const Input& in) {
  task_ = Task::Watching;
  survey_.begin(Survey::Kind::Everything, in.now);
}

bool Reporter::step_last_look(Input& in, Output& out) {
  if (take_results(in, out)) {
    const Report& now = roster_.judge(Basis::Heartbeats);
    const bool led = leads_;
    take_office(in, now);
    leads_ = led;
    if (!survey_.is_under_way()) {
      follow_episode(now, in.now, out);
      wants_last_word_ =
          now.ended && !notice_.episode.open && now.verdict != Verdict::Healthy && !now.provisional;
    }
  }
  if (task_ == Task::Watching && std::exchange(wants_last_word_, false)) {
    basis_ = Basis::Saved;
    begin_announcing(in.now);
  }
  if (task_ == Task::LoadingDetail && !survey_.is_under_way()) announce(in.now, out);
  if (!report_) survey_.ask(in, out.errands);
  if (task_ != Task::Watching || survey_.is_under_way() || out.report != nullptr) return true;
  if (leads_) resign(in, out);
  return false;
}

}  // namespace hangtrace
