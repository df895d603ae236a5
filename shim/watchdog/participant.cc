#include "shim/watchdog/participant.h"

#include <algorithm>
#include <bit>
#include <thread>

#include "dump/format/periods.h"

namespace hangtrace {
namespace {

using namespace std::chrono_literals;

constexpr Duration kBetweenHurries = 50ms;
constexpr Duration kLookAround = 250ms;
constexpr Duration kStaggerAtExit = 1s;
constexpr Duration kEagerFor = 2s;
constexpr int32_t kSurveyAtExitUpTo = 256;  // ranks; all exit at once, and each survey reads all

}  // namespace

Participant::Participant(Pulse& pulse, Exchange& exchange, Actions& actions, Duration timeout)
    : pulse_(pulse),
      exchange_(exchange),
      actions_(actions),
      timeout_(timeout),
      publisher_(pulse, exchange, timeout),
      neighbours_(exchange, pulse.header().clock),
      reporter_(exchange, neighbours_, actions, timeout,
                [this](uint32_t round) { publisher_.save(round, sightings()); }) {}

bool Participant::was_heard() const noexcept { return Clock::now() - heard_.load() < timeout_; }

Contact Participant::contact() const noexcept {
  if (half_blind_ || Clock::now() - publisher_.last_success() > stale_after(timeout_)) return Contact::Broken;
  return was_heard() ? Contact::Reported : Contact::Good;
}

const std::vector<Sighting>& Participant::sightings() const noexcept {
  return reporter_.leads() ? reporter_.sightings() : sightings_;
}

void Participant::read_notice(const Membership& anchor) {
  std::optional<Notice> notice = decode_notice(exchange_.get_note(notice_name(anchor.id)).value_or(""));
  const Clock::time_point now = Clock::now();
  if (std::exchange(anchor_, anchor.id) != anchor.id) {
    notice_.reset();
    notice_changed_ = now;
  }
  if (notice && (!notice_ || notice->serial != notice_->serial ||
                 notice->author.instance != notice_->author.instance)) {
    // Under NCCL_COMM_ID a notice that stands still may be an earlier run's.
    notice_trusted_ = notice_.has_value() || !anchor.reused_id;
    notice_changed_ = now;
    notice_ = std::move(notice);
  }
  // What keeps this process from the exchange may keep the reporter from it too.
  const bool failed = std::exchange(failures_, exchange_.failures()) != exchange_.failures();
  const bool stalled = now - std::exchange(notice_read_, now) > stale_after(timeout_) / 2;
  if (failed || stalled) notice_changed_ = now;
  ids_reused_ = anchor.reused_id;
  author_gone_ = false;
  if (notice_ && notice_->author.instance != pulse_.header().instance) {
    const auto file = live::File::find(notice_->author.pid, notice_->author.instance);
    author_gone_ = notice_->resigned || (file && !file->held());
  }
}

void Participant::obey_notice() {
  if (!notice_ || !notice_trusted_ || notice_->author.instance == pulse_.header().instance) return;
  const Episode& episode = notice_->episode;
  sightings_.clear();
  for (const ProcessId& process : notice_->silent) {
    const auto news = neighbours_.look_for(process, episode.collecting ? episode.round : 0, true);
    if (news && news->sighting) sightings_.push_back(*news->sighting);
  }
  const bool saved = episode.round == publisher_.saved_round();
  if (episode.collecting && !saved && !author_gone_) publisher_.save(episode.round, sightings());
  if (episode.collecting || episode.open) heard_ = std::max(heard_.load(), notice_changed_);
  half_blind_ = notice_->half_blind && !author_gone_;
  // With ids that are reused, the notice may be about the run before this one.
  if (notice_->aborting && (saved || !ids_reused_))
    actions_.countdown.start(notice_->abort_in - (Clock::now() - notice_changed_));
  if (!notice_->aborting) actions_.countdown.call_off();
}

// Higher ranks wait longer, so that a large job does not all read everything at once.
bool Participant::should_survey(const Membership& anchor, Clock::time_point now) const {
  // A rank that is cut off would take itself for the reporter. It prints a line of its own state instead.
  if (!publisher_.arrives()) return false;
  if (reporter_.leads()) return true;
  const Duration turn = static_cast<int64_t>(std::bit_width(static_cast<uint32_t>(anchor.rank))) *
                        (now < eager_until_ ? std::min(kLookAround, timeout_ / 16) : timeout_ / 16);
  const Duration patience = notice_ && notice_trusted_ && !author_gone_ ? stale_after(timeout_) : Duration{};
  return now - notice_changed_ >= patience + turn;
}

// A launcher kills the survivors of a crash within seconds, and the dumps must show who went first by then.
bool Participant::notices_a_death() const {
  const auto is_gone = [](const ProcessId& process) {
    const auto file = live::File::find(process.pid, process.instance);
    return file && !file->held() && !file->exited();
  };
  if (reporter_.leads()) return std::ranges::any_of(reporter_.running_here(), is_gone);
  return notice_ && !author_gone_ && is_gone(notice_->author);
}

Duration Participant::step() {
  const Clock::time_point now = Clock::now();
  if (now >= eager_until_ && notices_a_death()) eager_until_ = now + kEagerFor;
  if (now >= next_work_ || hurried_ || flushed_ < flush_wanted_ || now < eager_until_) {
    if (!turn_) turn_ = now + (reporter_.leads() ? Duration{} : exchange_.stagger());
    if (now < *turn_) return std::min<Duration>(*turn_ - now, kLookAround);
    turn_.reset();
    next_work_ = now + work(now);
    exchange_.pause();
  }
  return std::clamp<Duration>(next_work_ - Clock::now(), 0s, kLookAround);
}

void Participant::flush(Clock::time_point deadline, const std::function<void()>& wake) {
  std::unique_lock lock(flush_mutex_);
  // The last one has not come through, so the exchange is stalled.
  if (flushed_ < flush_wanted_) return;
  const uint64_t wanted = ++flush_wanted_;
  wake();
  flush_done_.wait_until(lock, deadline, [&] { return flushed_ >= wanted; });
}

void Participant::publish(Snapshot own, uint64_t flush, Clock::time_point now) {
  if (flush > flushed_) {
    publisher_.beat_in_full(sightings());
  } else {
    own.sightings = sightings();
    publisher_.beat(std::move(own));
  }
  next_beat_ = publisher_.arrives() ? now + heartbeat_period(timeout_) - timeout_ / 64 : now;
  const std::lock_guard lock(flush_mutex_);
  flushed_ = flush;
  flush_done_.notify_all();
}

Duration Participant::work(Clock::time_point now) {
  const uint64_t flush = flush_wanted_;
  const bool eager = now < eager_until_;
  Snapshot own = pulse_.snapshot(live::Depth::Summary);
  const Membership* anchor = own.anchor();
  Duration rest = timeout_ / 16;
  if (anchor == nullptr) {
    flushed_ = flush;
    return rest;
  }

  const Operation* wait = own.longest_wait();
  const Duration waited = wait != nullptr ? wait->waited : Duration{};
  if (waited < timeout_) rest = std::min(rest, timeout_ - waited + 1ms);
  const bool hurried = now - last_hurry_ >= kBetweenHurries && hurried_.exchange(false);
  if (hurried) last_hurry_ = now;
  if (hurried_) rest = std::min(rest, kBetweenHurries);
  const bool was_long = std::exchange(long_wait_, waited > timeout_ / 2);
  publisher_.watch_for_stillness(contact() == Contact::Broken);
  if (hurried || eager || flush > flushed_ || now >= next_beat_ || (long_wait_ ? !was_heard() : was_long))
    publish(own, flush, now);

  read_notice(*anchor);
  obey_notice();
  rest = std::min(rest, actions_.countdown.longest_rest());
  if (!should_survey(*anchor, now)) return rest;
  if (now >= next_survey_ || eager || (hurried && std::ranges::any_of(own.memberships, &Membership::error))) {
    if (notice_ && notice_->author.instance != own.instance) reporter_.inherit(*notice_, notice_changed_);
    own.sightings = sightings_;
    const bool led = reporter_.leads();
    const Duration pause = reporter_.survey(std::move(own));
    next_survey_ = now + std::min(pause, actions_.countdown.longest_rest());
    if (reporter_.leads() && (reporter_.episode().open || reporter_.episode().collecting)) heard_ = now;
    if (led || reporter_.leads()) half_blind_ = reporter_.half_blind();
  }
  return std::clamp<Duration>(next_survey_ - Clock::now(), 0s, rest);
}

bool Participant::finish() {
  const Snapshot own = pulse_.snapshot(live::Depth::Summary);
  const Membership* anchor = own.anchor();
  if (anchor == nullptr) return true;
  if (actions_.countdown.left()) {
    reporter_.confirm_abort();
    publisher_.take_stacks_now();
  }
  if (publisher_.arrives()) std::this_thread::sleep_for(exchange_.stagger() % kStaggerAtExit);
  if (!publisher_.beat_in_full(sightings())) return false;
  if (!actions_.countdown.left() && (anchor->size <= kSurveyAtExitUpTo || reporter_.leads())) {
    read_notice(*anchor);
    if (notice_ && notice_->author.instance != own.instance) reporter_.inherit(*notice_, notice_changed_);
    Snapshot full = pulse_.snapshot(live::Depth::Full);
    full.sightings = sightings();
    reporter_.survey_at_exit(std::move(full));
    // Only a witness tells a rank that died a moment before the others from one that was killed with them.
    if (!reporter_.sightings().empty()) publisher_.beat_in_full(reporter_.sightings());
  }
  exchange_.pause();
  return true;
}

}  // namespace hangtrace
