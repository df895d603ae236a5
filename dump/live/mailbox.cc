#include "dump/live/mailbox.h"

#include <sys/wait.h>

#include <csignal>
#include <utility>

#include "dump/format/periods.h"

namespace hangtrace::live {
namespace {

// Above the id of any call of NCCL's, since a thread that waits has made those before.
constexpr uint64_t kOutsideIds = uint64_t{1} << 52;

Duration time_in(uint64_t number) { return Duration(static_cast<int64_t>(number % (uint64_t{3} << 60))); }
Duration time_in(const Word& word) { return time_in(word.get()); }

// `still` is how long the process has not used NCCL. While other threads do, it is not stuck.
void add_outside_wait(const Mailbox::Driver::Fields& driver, Duration still, Snapshot& snapshot) {
  const auto since = [&](uint64_t time) { return std::max(snapshot.pulse - time_in(time), Duration{}); };
  const Duration age = since(driver.began);
  const Duration over = driver.ended != 0 ? std::min(since(driver.ended), age) : Duration{};
  // These libraries throw when their own timeout passes, and that tends to end the process.
  const bool failed = (snapshot.exit_status != 0 && !snapshot.terminated) || snapshot.signal == SIGABRT;
  if (driver.ended != 0 && (!failed || still < age)) return;
  // That a call has stopped polling shows only at the next look, which an exit does not wait for.
  const bool ended_well = snapshot.exited && !snapshot.terminated && snapshot.exit_status == 0;
  if (ended_well && std::cmp_equal(driver.thread, snapshot.pid)) return;

  if (snapshot.channels.empty() || snapshot.channels.back().flow != Flow::Outside) {
    snapshot.channels.push_back(
        {.membership = static_cast<uint32_t>(snapshot.anchor() - snapshot.memberships.data()),
         .flow = Flow::Outside,
         .quiet = age});
  }
  const uint64_t id = kOutsideIds + combine(driver.began, driver.thread) % kOutsideIds;
  snapshot.pending.push_back({.id = id,
                              .launch = id,
                              .channel = static_cast<uint32_t>(snapshot.channels.size() - 1),
                              .arguments = {.peer = driver.peer, .call = static_cast<Call>(driver.waits_in)},
                              .thread = driver.thread,
                              .site = kThreadSites + driver.thread,
                              .host = driver.ended != 0 ? HostState::Failed : HostState::Entered,
                              .age = age,
                              .waited = std::min(age - over, still),
                              .origin = driver.origin});
}

void read_drivers(const Mailbox& mailbox, Snapshot& snapshot) {
  if (snapshot.anchor() == nullptr ||
      snapshot.pulse - time_in(mailbox.drivers_seen) > stale_after(snapshot.timeout))
    return;
  const Duration still = snapshot.still_for();
  for (const Mailbox::Driver& slot : mailbox.drivers) {
    const uint64_t serial = slot.serial.get();
    const Mailbox::Driver::Fields driver = peek(slot.fields);
    if (serial % 2 != 0 || slot.serial.get() != serial) continue;
    if (driver.free != 0) snapshot.free_threads.push_back(static_cast<int32_t>(driver.thread));
    if (traits(static_cast<Call>(driver.waits_in)).flow == Flow::Outside)
      add_outside_wait(driver, still, snapshot);
  }
}

void read_death(const Mailbox& mailbox, Snapshot& snapshot) {
  snapshot.died = time_in(mailbox.died);
  const auto status = static_cast<int>(mailbox.wait_status.get());
  snapshot.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  snapshot.exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
  snapshot.out_of_memory = static_cast<OutOfMemory>(mailbox.out_of_memory.get());
}

}  // namespace

void note_usual_wait(Mailbox& mailbox, uint64_t origin, Duration waited) noexcept {
  auto& table = mailbox.usual_waits;
  auto* slot = std::ranges::min_element(
      table, {}, [&](const auto& one) { return std::pair(one.origin.get() != origin, one.longest.get()); });
  if (static_cast<uint64_t>(waited.count()) <= slot->longest.get()) return;
  slot->origin.set(origin);
  slot->longest.set(static_cast<uint64_t>(waited.count()));
}

void read_mailbox(const Mailbox& mailbox, Snapshot& snapshot) {
  for (const auto& usual : mailbox.usual_waits) {
    if (usual.longest.get() != 0)
      snapshot.usual_waits.push_back({usual.origin.get(), time_in(usual.longest)});
  }
  if (snapshot.given_up.waited == Duration{}) {
    snapshot.given_up = {static_cast<Call>(mailbox.given_up.call.get()), mailbox.given_up.position.get(),
                         time_in(mailbox.given_up.waited)};
  }
  if (snapshot.gone) read_death(mailbox, snapshot);
  read_drivers(mailbox, snapshot);
}

}  // namespace hangtrace::live
