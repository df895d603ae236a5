#include "shim/watchdog/line_rules.h"

#include <algorithm>
#include <utility>

#include "dump/format/periods.h"

namespace hangtrace {
namespace {

using namespace std::chrono_literals;

// In timeouts. At the default, an idle rank has spoken before PyTorch's own timeout ends the job.
constexpr int kMostIdlePatience = 8;
constexpr int kForgetPausesAfter = 64;

uint64_t key_of(const Operation& operation) {
  return combine(combine(operation.id, operation.position), static_cast<uint8_t>(operation.gpu));
}

// Giving up is not moving on: the lines of a hang stand while a framework tears the job down.
bool is_teardown(const Channel& channel) { return channel.flow == Flow::Teardown; }

bool has_given_up(const Snapshot& own) { return std::ranges::any_of(own.pending, &Operation::stopped); }

uint64_t positions_of(const Snapshot& own) {
  uint64_t sum = 0;
  for (const Channel& channel : own.channels) {
    if (is_teardown(channel)) continue;
    sum += combine(combine(own.memberships[channel.membership].id, channel.issued), channel.finished);
  }
  for (const Operation& operation : own.pending) {
    if (!is_teardown(own.channels[operation.channel])) sum += key_of(operation);
  }
  for (const Device& device : own.devices) sum += device.fault.size();
  return sum;
}

}  // namespace

// Calls carry their own times, but the end of an operation shows only as a change since the last look.
void LineRules::note_movement(const Snapshot& own) {
  const uint64_t positions = positions_of(own);
  if (std::exchange(positions_, positions) != positions || looked_ == Duration{}) {
    Duration still = own.pulse - std::max(looked_, own.started);
    for (const Channel& channel : own.channels) {
      if (!is_teardown(channel)) still = std::min(still, channel.quiet);
    }
    for (const Operation& operation : own.pending) still = std::min(still, operation.waited);
    moved_ = own.pulse - still;
  }
  looked_ = own.pulse;
  if (looked_ - last_long_rest_ > kForgetPausesAfter * timeout_) idle_patience_ = timeout_;
  if (still_for() >= timeout_) last_long_rest_ = looked_;
}

bool LineRules::holds(const Line& line, const Snapshot& own) const {
  if (has_given_up(own)) return true;
  if (line.statement != Statement::Idle &&
      std::ranges::none_of(own.pending, [&](const Operation& one) { return key_of(one) == line.wait; }))
    return false;
  return line.statement == Statement::StuckAndBusy || line.positions == positions_;
}

Statement LineRules::look(const Snapshot& own, Contact contact) {
  note_movement(own);
  const Operation* wait = own.longest_wait();
  const Duration waited = wait != nullptr ? wait->waited : Duration{};
  // The margin lets waits that began together all be overdue in one line. With a working exchange, a reporter
  // gets the time to speak first, even one that has to take over.
  const Duration patience =
      contact == Contact::Broken ? timeout_ + timeout_ / 16 : timeout_ + 2 * stale_after(timeout_) + 2s;
  const bool outdated = standing_ && !holds(*standing_, own);
  const bool paused = outdated && standing_->statement != Statement::StuckAndBusy;
  // A job whose pauses end by themselves is left in peace for longer each time.
  if (paused && (standing_->statement == Statement::Idle || waited >= patience))
    idle_patience_ = std::min(2 * idle_patience_, kMostIdlePatience * timeout_);
  if (outdated) standing_.reset();

  const auto overdue = static_cast<size_t>(std::ranges::count_if(own.pending, [&](const Operation& one) {
    return one.gpu == GpuState::Reached && one.waited >= timeout_;
  }));
  const bool long_still = still_for() >= idle_patience_;
  Statement statement = Statement::Nothing;
  if (contact != Contact::Reported && waited >= patience) {
    if (!standing_ || standing_->statement == Statement::Idle) {
      statement = still_for() >= timeout_ / 2 ? Statement::Stuck : Statement::StuckAndBusy;
    } else if (standing_->statement == Statement::Stuck ? overdue > standing_->overdue : long_still) {
      statement = has_given_up(own) ? Statement::Nothing : Statement::Stuck;
    }
  } else if (contact == Contact::Broken && !standing_ && !outdated && wait == nullptr && long_still &&
             std::ranges::any_of(own.memberships, [](const Membership& member) {
               return member.state <= MemberState::Ready && !member.is_launch();
             })) {
    statement = Statement::Idle;
  }
  if (statement != Statement::Nothing) {
    standing_ = {statement, wait != nullptr ? key_of(*wait) : 0, positions_, overdue};
  } else if (outdated) {
    statement = Statement::Resumed;
  }

  if (standing_) {
    rest_ = timeout_ / 8;
  } else if (contact == Contact::Broken) {
    rest_ = timeout_ / 4;
    if (waited < patience) rest_ = std::min(rest_, patience - waited);
    if (!long_still) rest_ = std::min(rest_, idle_patience_ - still_for());
  } else {
    rest_ = std::max(patience - waited, timeout_ / 4);
  }
  return statement;
}

}  // namespace hangtrace
