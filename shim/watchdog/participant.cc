#include "shim/watchdog/participant.h"

#include <thread>

#include "dump/report/text.h"
#include "shim/base/output.h"
#include "shim/watchdog/oom_kills.h"

namespace hangtrace {

Participant::Participant(Pulse& pulse, const Standstill& standstill, Saver& saver, Exchange& exchange,
                         Actions& actions, Duration timeout)
    : pulse_(pulse),
      standstill_(standstill),
      saver_(saver),
      mailbox_(live::mailbox_of(pulse.view())),
      exchange_(exchange),
      actions_(actions),
      timeout_(timeout),
      neighbours_(pulse.view()),
      node_(pulse, neighbours_, saver),
      protocol_(timeout, exchange.may_lag()) {
  const std::string where = exchange.where();
  mailbox_.exchange.set(hash_bytes(where.data(), where.size()) | 1);
  mailbox_.carried.set(now_ns());
}

Contact Participant::contact() const noexcept {
  return contact_of(read_relay(mailbox_), time_now(), periods());
}

bool Participant::reaches_the_exchange() const noexcept {
  return is_carried(read_relay(mailbox_), time_now(), periods());
}

void Participant::look() {
  // A bell or news in the middle of errands wakes nothing afterwards.
  const uint64_t calls = mailbox_.bell.get() + mailbox_.news.get();
  const bool roused = std::exchange(wake_calls_, calls) != calls;
  live::Header& header = pulse_.view().header();
  const std::vector<Membership> members = live::read_memberships(pulse_.view());
  const Membership* anchor = anchor_of(members);
  const bool starting = is_starting(members);
  if (anchor != nullptr && !starting) header.home.swap(0, members.front().id);
  const uint64_t home = starting ? anchor->id : header.home.get();
  const bool moved = std::exchange(input_.home, home) != home;
  if (moved)
    input_.dump_name =
        home != 0
            ? file_name({.instance = header.instance, .host = header.host, .pid = header.pid, .home = home})
            : "";
  if (anchor != nullptr || moved) input_.anchor = anchor != nullptr ? std::optional(*anchor) : std::nullopt;
  if (anchor != nullptr) ranks_ = anchor->size;
  if (moved || ((rested_ || roused) && anchor != nullptr)) neighbours_.search(members);
  if (time_now() >= counted_oom_kills_ + heartbeat_period(timeout_)) {
    note_oom_kills(mailbox_);
    counted_oom_kills_ = time_now();
  }
  if (input_.exiting) saver_.wait();
  // Before the mailbox, which then shows what an order that has ended was for.
  input_.saving = saver_.take_state();
  neighbours_.describe(input_);
  input_.last_call = header.last_id.get();
  input_.standstills = standstill_.count();
  input_.countdown = actions_.countdown();
  input_.may_abort = actions_.may_abort();
  input_.aborts_any = actions_.aborts_any();
  input_.now = time_now();
}

void Participant::tell(const Output& out) {
  actions_.obey(out.abort);
  if (out.relay) neighbours_.deliver(*out.relay);
  if (out.ring) neighbours_.ring();
  if (out.speaks) mailbox_.tried.set(now_ns());
  if (out.report != nullptr) {
    print(out.routine ? first_line(*out.report) : text_report(*out.report, exchange_.where()));
    actions_.run_hook(*out.report);
  }
  for (const std::string& line : out.lines) print("hangtrace: " + line + "\n");
}

Output Participant::take_step() {
  const uint64_t flush = flush_wanted_;
  input_.flush = flush > flushed_;
  look();
  Output out = protocol_.step(input_);
  // If an errand throws, the next step must not take the old results for new ones.
  input_.results = {};
  tell(out);
  input_.results = run_errands(out.errands, input_, node_, exchange_);
  if (out.speaks && input_.results.heartbeat_arrived == true)
    mailbox_.arrived.set(static_cast<uint64_t>(input_.now.count()));
  if (out.save) saver_.begin(*out.save, pulse_.snapshot(live::Depth::Full), neighbours_.size() + 1);
  rested_ = out.errands.empty();
  if (input_.flush) {
    const std::lock_guard lock(flush_mutex_);
    flushed_ = flush;
    flush_done_.notify_all();
  }
  return out;
}

Duration Participant::step() {
  const Output out = take_step();
  const Duration rest = rested_ ? std::max(out.wake - time_now(), Duration{}) : Duration{};
  if (rest > Duration{}) exchange_.pause();
  return rest;
}

bool Participant::finish() {
  input_.exiting = rested_ = true;
  std::optional<bool> published;
  for (Output out = take_step(); !out.done; out = take_step()) {
    if (!published) published = input_.results.heartbeat_arrived;
    if (rested_) std::this_thread::sleep_for(out.wake - time_now());
  }
  exchange_.pause();
  return published.value_or(!input_.anchor);
}

void Participant::flush(Clock::time_point deadline, const std::function<void()>& wake) {
  std::unique_lock lock(flush_mutex_);
  // The last one has not come through, so the exchange is stalled.
  if (flushed_ < flush_wanted_) return;
  const uint64_t wanted = ++flush_wanted_;
  wake();
  flush_done_.wait_until(lock, deadline, [&] { return flushed_ >= wanted; });
}

}  // namespace hangtrace
