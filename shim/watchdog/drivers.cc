#include "shim/watchdog/drivers.h"

#include <sys/syscall.h>

#include <utility>

#include "shim/stacks/announced_calls.h"
#include "shim/stacks/python.h"
#include "shim/stacks/tasks.h"

namespace hangtrace {
namespace {

// A wait that ended with an exception has ended its process by then.
constexpr Duration kExitTakes = std::chrono::seconds(5);
constexpr int kMostMisses = 2;

bool polls(const std::optional<PeerWait>& wait) { return wait && wait->ends != PeerWait::Ends::WhenItRuns; }

// A call that polls sleeps for a time, and not on a lock or a condition.
bool may_be_polling(uint32_t thread) {
  const std::optional<RestingPlace> place = read_resting_place(thread);
  return place && place->system_call != SYS_futex;
}

uint64_t origin_of(Stack stack, const PeerWait& wait) {
  // The innermost frames differ from one poll to the next.
  if (polls(wait)) stack.native.clear();
  if (wait.ends == PeerWait::Ends::WhenItLeaves && !stack.python.empty()) stack.python.front().line = 0;
  return combine(key_of(stack), static_cast<uint8_t>(wait.library));
}

}  // namespace

// The main thread, and the last to use each communicator. One that is no longer that stays while there is
// room.
void Drivers::find_drivers() {
  std::vector<uint32_t> wanted{pulse_.header().pid};
  for (const Membership& member : live::read_memberships(pulse_.view())) {
    if (member.thread != 0 && std::ranges::count(wanted, member.thread) == 0) wanted.push_back(member.thread);
  }
  for (const uint32_t id : wanted) {
    if (std::ranges::count(drivers_, id, &Driver::id) != 0) continue;
    auto* const spare = std::ranges::min_element(drivers_, {}, [&](const Driver& driver) {
      return std::pair(std::ranges::count(wanted, driver.id), driver.id != 0);
    });
    if (std::ranges::count(wanted, spare->id) == 0) *spare = {.id = id};
  }
}

void Drivers::begin_afresh(Driver& driver, Time now) {
  driver.wait.reset();
  driver.call.reset();
  driver.peer = -1;
  driver.misses = 0;
  driver.since = now;
  driver.examined = driver.lasted = driver.free = false;
}

bool Drivers::has_left(const Driver& driver) {
  if (!driver.call) return !polls(driver.wait) && read_cpu_time(driver.id) != driver.cpu_time;
  const std::optional<AnnouncedCall> call = announced_call(driver.id);
  return !call || call->serial != driver.call;
}

void Drivers::examine(Driver& driver, Time now, bool ran) {
  // Where there is one, nothing depends on whether it is free.
  const Observer::Glimpse glimpse = observer_.look(driver.id, drivers_[1].id != 0 && !polls(driver.wait));
  if (!glimpse.asleep && polls(driver.wait) && ++driver.misses <= kMostMisses) return;
  driver.misses = 0;
  if (is_launching(glimpse.stack)) pulse_.view().header().launch.set(0);

  const auto wait = glimpse.asleep && !glimpse.conduct.in_cuda ? find_peer_wait(glimpse.stack) : std::nullopt;
  const uint64_t origin = wait ? origin_of(glimpse.stack, *wait) : 0;
  const uint64_t bytes_read =
      wait && wait->ends == PeerWait::Ends::WhenItReads ? count_bytes_read(driver.id) : 0;
  const bool polls_on =
      polls(wait) && polls(driver.wait) && origin == driver.origin && bytes_read == driver.bytes_read;
  if (ran && !polls_on) begin_afresh(driver, now);
  driver.wait = wait;
  driver.origin = origin;
  driver.bytes_read = bytes_read;
  driver.examined = true;
  driver.free = !wait && !glimpse.conduct.in_cuda && glimpse.conduct.frames > 1;
}

// `quiet` is whether the process has made no NCCL call since the last look.
void Drivers::look(Driver& driver, Time now, bool quiet) {
  if (const std::optional<AnnouncedCall> call = announced_call(driver.id)) {
    if (driver.call != call->serial) {
      begin_afresh(driver, now);
      driver.call = call->serial;
      driver.cpu_time.reset();
    } else if (!driver.wait) {
      driver.wait = {call->library};
      driver.peer = call->peer;
      driver.origin = origin_of({.python = python::frames_of(driver.id)}, *driver.wait);
    }
  } else {
    const std::optional<Duration> cpu_time = read_cpu_time(driver.id);
    const bool ran = std::exchange(driver.cpu_time, cpu_time) != cpu_time;
    if (!cpu_time) {
      driver = {};
    } else if (ran ? polls(driver.wait) || (quiet && (drivers_[1].id != 0 || may_be_polling(driver.id)))
                   : !driver.examined) {
      examine(driver, now, ran);
    } else if (ran) {
      begin_afresh(driver, now);
    }
  }
  driver.lasted = driver.wait && driver.since < now && (driver.lasted || driver.misses == 0);
}

// A wait that has ended is kept for a moment, in case the process ends of it. Only then is it one to come
// back from.
void Drivers::tell(Time now) {
  const auto number = [](Time time) { return static_cast<uint64_t>(time.count()); };
  for (size_t i = 0; i < drivers_.size(); ++i) {
    const Driver& driver = drivers_[i];
    live::Mailbox::Driver& slot = mailbox_.drivers[i];
    const live::Mailbox::Driver::Fields before = live::peek(slot.fields);
    live::Mailbox::Driver::Fields fields = before;
    if (fields.began != 0 && fields.ended == 0 && (!driver.lasted || number(driver.since) != fields.began))
      fields.ended = number(now);
    if (fields.ended != 0 &&
        (driver.lasted || fields.thread != driver.id || number(now - kExitTakes) > fields.ended)) {
      // It may have begun just after the look before.
      const Duration waited = Duration(fields.ended - fields.began) + look_period(timeout_);
      if (waited >= settled_after(timeout_)) live::note_usual_wait(mailbox_, fields.origin, waited);
      fields = {};
    }
    if (driver.lasted)
      fields = {.peer = driver.peer,
                .waits_in = static_cast<uint8_t>(driver.wait->library),
                .origin = driver.origin,
                .began = number(driver.since)};
    fields.thread = driver.id;
    fields.free = driver.free ? 1 : 0;
    if (fields == before) continue;
    slot.serial.add(1);
    live::poke(slot.fields, fields);
    slot.serial.add(1);
    const auto lasting = [](const auto& one) { return one.ended == 0 ? one.began : 0; };
    if (lasting(fields) != lasting(before)) mailbox_.outside_changes.add(1);
  }
  mailbox_.drivers_seen.set(number(now));
}

void Drivers::check() {
  const Time now = time_now();
  for (Driver& driver : drivers_) {
    if (driver.lasted && has_left(driver)) begin_afresh(driver, now);
  }
  tell(now);
}

Duration Drivers::step() {
  if (const Time now = time_now(); now >= next_look_) {
    next_look_ = now + look_period(timeout_);
    const uint64_t last_call = pulse_.header().last_id.get();
    const bool quiet = std::exchange(last_call_, last_call) == last_call;
    find_drivers();
    for (Driver& driver : drivers_) {
      if (driver.id != 0) look(driver, now, quiet);
    }
  }
  check();
  const Duration rest = next_look_ - time_now();
  return std::ranges::any_of(drivers_, &Driver::lasted) ? std::min(rest, 2 * pulse_period(timeout_)) : rest;
}

}  // namespace hangtrace
