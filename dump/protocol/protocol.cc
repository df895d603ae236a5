#include "dump/protocol/protocol.h"

#include <fmt/format.h>

#include "dump/format/names.h"
#include "dump/protocol/contact.h"

namespace hangtrace {
namespace {

constexpr int32_t kSurveyAtExitUpTo = 256;  // ranks; all exit at once, and each survey reads all
// If the exchange fails, it is most likely to fail for every process, and more of them would only load it.
constexpr int kSpokesmenThatTry = 2;

bool needs_a_step(const Relay& before, const Relay& after) {
  return before.round != after.round || before.abort != after.abort || before.asked != after.asked;
}

}  // namespace

void Protocol::note_delays(const Input& in) {
  const Duration delay = in.now - expected_;
  if (calls_ != 0) sight_.note_delay(delay / static_cast<int64_t>(calls_), in.now, periods_);
  if (in.results.failed || (calls_ == 0 && delay > periods_.late)) sight_.note_blindness(in.now);
}

bool Protocol::should_speak(const Input& in, Output& out) const {
  Time until = std::max(in.relay.arrived, joined_) + periods_.takeover;
  int seniors = 0;
  int trying = 0;
  bool arriving = false;
  for (const Neighbour& neighbour : in.neighbours) {
    if (neighbour.ended || neighbour.seniority > in.self.seniority) continue;
    if (std::min(in.now, in.self.pulse) - neighbour.pulse > periods_.frozen) continue;
    ++seniors;
    trying += in.now - neighbour.tried < periods_.takeover ? 1 : 0;
    arriving = arriving || in.now - neighbour.arrived < periods_.takeover;
  }
  // Each leaves its seniors the time to go first.
  until += seniors * periods_.tick / 8;
  if (seniors == 0) return true;
  if (trying >= kSpokesmenThatTry && !arriving) return false;
  if (speaks_) return !arriving || in.relay.arrived <= in.self.arrived;
  if (in.now < until) out.wake_by(until);
  return in.now >= until;
}

std::vector<Sighting> Protocol::remote_sightings(Time now) const {
  return reporter_ && reporter_->leads() ? reporter_->sightings(now) : std::vector<Sighting>();
}

Publish Protocol::own_dump(const Input& in, std::vector<Sighting> sightings) const {
  Publish publish = spokesman_.describe_node(in, std::move(sightings));
  if (!speaks_) publish.neighbours.clear();
  publish.history = true;
  return publish;
}

// The launcher may end the rest of the node at any moment, so a witness does not leave this to the spokesman.
void Protocol::raise_alarm(const Input& in, Output& out) {
  bool any = false;
  for (const Neighbour& neighbour : in.neighbours)
    any = (neighbour.witnessed && alarmed_.insert(neighbour.instance()).second) || any;
  if (!any) return;
  if (!out.errands.heartbeat) out.errands.heartbeat = spokesman_.describe_node(in, remote_sightings(in.now));
  spokesman_.salvage(in, out.errands);
  const uint64_t alarm = in.relay.alarm != 0 ? in.relay.alarm : in.anchor->id;
  out.errands.notes.push_back(
      {note_name(alarm, kAlarmSuffix), fmt::format("{} {}", in.dump_name, alarmed_.size())});
}

// A kill leaves no time to take stacks, so a process does that whenever one may be near.
void Protocol::keep_dump(const Input& in, const Relay& relay, Output& out) {
  if (in.saving == Saving::UnderWay) return;
  if (in.saving == Saving::Unshared && !speaks_) {
    std::optional<Publish>& own = saving_ != 0 ? out.errands.saved : out.errands.kept;
    own = spokesman_.describe_node(in, {});
    own->neighbours.clear();
    own->round = saving_;
    own->kept = saving_ == 0;
  }
  const Time death = last_death(in);
  const bool bereaved = death - std::exchange(last_death_, death) > periods_.eager_for;
  const bool stands = std::exchange(standstills_, in.standstills) != in.standstills;
  if (relay.round != 0 && relay.round != in.self.saved_round) {
    out.save = {.round = relay.round, .hasty = bereaved};
  } else if (relay.asked != in.self.answered && relay.asked != 0) {
    out.save = {.asked = relay.asked};
  } else if ((stands || bereaved) && flushed_call_ != in.last_call) {
    out.save = {.hasty = bereaved};
  }
  if (out.save) {
    saving_ = out.save->round;
    saved_call_ = in.last_call;
  }
  out.ring = out.ring || in.saving != Saving::No;
}

// Decides whether this process surveys the job. It reports only if that shows it to be the one.
void Protocol::keep_office(const Input& in, Output& out) {
  const std::optional<Notice>& notice = spokesman_.notice();
  const bool leads = reporter_ && reporter_->leads();
  const bool rang = in.results.alarm && std::exchange(last_alarm_, *in.results.alarm) != *in.results.alarm &&
                    !last_alarm_.empty();
  if (rang) alarmed_at_ = in.now;
  const bool is_deputy = notice && is_on_this_node(in, notice->deputy);
  if (is_deputy || (leads && notice && notice->deputy != 0)) {
    if (in.now >= next_alarm_poll_) {
      out.errands.alarm = note_name(notice->alarm, kAlarmSuffix);
      next_alarm_poll_ = in.now + periods_.alarm_poll;
    }
    out.wake_by(next_alarm_poll_);
  }

  // A process that is cut off would take itself for the reporter. It prints a line of its own state instead.
  const Time turn = spokesman_.turn(in);
  const bool stands_by = in.now < alarmed_at_ + periods_.eager_for + periods_.doomed;
  const bool goes_on = reporter_ && notice && notice->author >= in.self.seniority && !notice->resigned;
  if (!leads && !(spokesman_.arrives() && (in.now >= turn || stands_by || goes_on))) {
    if (in.now < turn) out.wake_by(turn);
    reporter_.reset();
    return;
  }
  if (!reporter_) reporter_.emplace(periods_, sight_);
  if (notice && notice->author.instance != in.self.instance())
    reporter_->inherit(*notice, spokesman_.quiet_since());
  // One that stood in while this process was frozen leaves its episode in the note that this one overwrites.
  if (const auto replaced = decode_notice(in.results.replaced.value_or(""));
      replaced && replaced->author.instance != in.self.instance())
    reporter_->inherit(*replaced, in.now);
  // Those who need the dead rank show in its node's next heartbeats.
  if (in.results.alarm && in.now < alarmed_at_ + periods_.eager_for)
    reporter_->hear_alarm(last_alarm_.substr(0, last_alarm_.find(' ')));
  reporter_->be_eager_until(std::max(alarmed_at_, last_death(in)) + periods_.eager_for + periods_.doomed);
}

void Protocol::step_down(const Input& in, Output& out) {
  if (reporter_ && reporter_->leads()) spokesman_.hear_own(reporter_->resign(in, out), in.now);
  reporter_.reset();
  // Once it is in another's heartbeat, its own would only be one more file to read.
  if (withdrawn_ || in.relay.arrived <= in.self.arrived || flushed_call_ == in.last_call) return;
  out.errands.withdraw = {in.dump_name};
  withdrawn_ = true;
}

void Protocol::work(Input& in, Output& out) {
  out.wake = in.now + periods_.tick;
  speaks_ = out.speaks = should_speak(in, out) || (reporter_ && reporter_->is_claiming());
  if (speaks_) {
    withdrawn_ = false;
    keep_office(in, out);
    if (const Notice* own = reporter_ ? reporter_->step(in, spokesman_.arrives(), out) : nullptr) {
      spokesman_.hear_own(*own, in.now);
      out.errands.replaced = note_name(in.anchor->id, kNoticeSuffix);
    }
    spokesman_.speak(in, [&] { return remote_sightings(in.now); }, out);
    // One that cannot read the notice leaves its neighbours to one that can.
    if (!in.results.failed || in.results.notice || (reporter_ && reporter_->leads()))
      out.relay = spokesman_.relay(in);
    if (out.relay) out.ring = needs_a_step(std::exchange(relayed_, *out.relay), *out.relay);
  } else {
    step_down(in, out);
    if (in.relay.lag) sight_.note_lag(*in.relay.lag, in.now, periods_);
    if (in.flush) out.errands.heartbeat = own_dump(in, {});
    out.ring = std::exchange(news_, in.self.news) != in.self.news;
  }
  raise_alarm(in, out);
  // A later heartbeat takes the place of the dump that was flushed.
  if (in.flush) flushed_call_ = in.last_call;
  if (out.errands.heartbeat && flushed_call_ == in.last_call) out.errands.heartbeat->history = true;
  // What it says of a death or of its own history is more than another's heartbeat does.
  if (!speaks_ && out.errands.heartbeat) {
    withdrawn_ = true;
    out.errands.withdraw.clear();
  }
  const Relay& relay = out.relay ? *out.relay : in.relay;
  keep_dump(in, relay, out);
  out.abort = reporter_ && reporter_->order() ? reporter_->order() : relay.abort;
}

// A last look at the job finds a fault in one that ended before the next survey.
void Protocol::leave(Input& in, Output& out) {
  out.abort = in.countdown.order();
  const bool leads = reporter_ && reporter_->leads();
  switch (exit_) {
    case Exit::NotYet:
      exit_ = Exit::Waiting;
      if (reporter_) reporter_->print_claimed(in, out);
      exit_at_ = in.now + periods_.exit_spread * static_cast<int64_t>(in.self.instance() % 1024) / 1024;
      if (in.countdown.committed() && leads && reporter_->order()) {
        spokesman_.hear_own(reporter_->confirm_abort(in, out), in.now);
        out.relay = spokesman_.relay(in);
        out.ring = true;
      }
      if (in.countdown.order() && saved_call_ != in.last_call) out.save = Save{.hasty = true};
      out.wake = exit_at_;
      return;
    case Exit::Waiting:
      out.wake = exit_at_;
      if (in.now < exit_at_) return;
      exit_ = Exit::Publishing;
      out.errands.heartbeat = own_dump(in, remote_sightings(in.now));
      out.errands.heartbeat->stacks = out.errands.heartbeat->stacks || in.countdown.order();
      spokesman_.salvage(in, out.errands);
      if (!in.countdown.order() && (periods_.ranks <= kSurveyAtExitUpTo || leads))
        out.errands.notice = note_name(in.anchor->id, kNoticeSuffix);
      return;
    case Exit::Publishing:
      if (!spokesman_.arrives() || !in.results.notice) break;
      exit_ = Exit::Surveying;
      if (!reporter_) reporter_.emplace(periods_, sight_);
      if (const auto& notice = spokesman_.notice(); notice && notice->author.instance != in.self.instance())
        reporter_->inherit(*notice, spokesman_.quiet_since());
      reporter_->begin_last_look(in);
      [[fallthrough]];
    case Exit::Surveying:
      out.wake = in.now;
      if (reporter_->step_last_look(in, out)) return;
      exit_ = Exit::Done;
      // Only a witness tells a rank that died a moment before the others from one that was killed with them.
      if (std::vector<Sighting> seen = reporter_->sightings(in.now); !seen.empty())
        out.errands.heartbeat = own_dump(in, std::move(seen));
      return;
    case Exit::Done:
      break;
  }
  out.done = true;
}

// Its launcher's job is its home only until it has a communicator, or turns out to be no rank.
void Protocol::withdraw_from_old_home(const Input& in, Output& out) {
  const std::string old = std::exchange(dump_name_, in.dump_name);
  if (old.empty() || old == in.dump_name) return;
  out.errands.withdraw.push_back(old);
  out.errands.withdraw.push_back(stacks_name(old));
}

Output Protocol::step(Input& in) {
  Output out;
  if (!in.anchor) {
    out.wake = in.now + periods_.tick;
    out.done = in.exiting;
    withdraw_from_old_home(in, out);
    return out;
  }
  periods_ = Periods{periods_.timeout, std::max(periods_.ranks, in.anchor->size)};
  joined_ = std::min(joined_, in.now);
  note_delays(in);
  spokesman_.take_results(in);
  in.exiting ? leave(in, out) : work(in, out);
  withdraw_from_old_home(in, out);

  const Errands& errands = out.errands;
  expected_ = errands.empty() ? out.wake : in.now;
  calls_ = errands.empty() ? 0 : std::max<size_t>(errands.dumps.size(), 1);
  return out;
}

}  // namespace hangtrace
