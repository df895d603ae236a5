// The reporter's order to end a hung job, and taking it back.
#include <fmt/format.h>

#include "dump/protocol/findings.h"
#include "dump/protocol/reporter.h"

namespace hangtrace {
namespace {

bool is_to_be_ended(const Input& in, const Report& now) {
  return now.terminated || (in.aborts_any ? is_hung(now) : is_hung_in_nccl(now));
}

}  // namespace

// The hang has to outlast the report and its hook by a heartbeat, because the hook may have ended it, and
// because a report of who is now to blame may be due. Every node reads the notice once more before the end.
void Reporter::consider_aborting(const Input& in, const Report& now, Output& out) {
  const Episode& episode = notice_.episode;
  // Nothing that the survivors of a death do sets the job free.
  const bool certain = now.verdict == Verdict::Dead;
  const bool due = is_to_be_ended(in, now) && episode.open && !episode.collecting && in.may_abort &&
                   (certain || (roster_.is_current() && !in.countdown.objects(in.now)));
  if (!due || !abort_due_ ||
      in.now - abort_due_->second > sight_.patience(periods_) + (in.now - heartbeats_began_))
    abort_due_.reset();
  if (!due) return;
  abort_due_ = {abort_due_ ? abort_due_->first : in.now, in.now};
  if (in.now - abort_due_->first < periods_.heartbeat) return;
  order_ = {in.now + periods_.countdown + sight_.lag(), certain};
  lost_at_abort_ = count_lost(now);
  const Roster::Count count = roster_.count(episode.round);
  const std::string dumps = count.saved == count.running
                                ? "the dumps are saved"
                                : fmt::format("the dumps of {} of {} processes could not be saved",
                                              count.running - count.saved, count.running);
  out.lines.push_back(fmt::format("abort: {}; ending every rank with exit code {}", dumps, kAbortStatus));
}

void Reporter::reconsider_aborting(const Input& in, const Report& now, Output& out) {
  if (!is_to_be_ended(in, now) || !notice_.episode.open || notice_.episode.collecting) call_off(in, out);
}

void Reporter::call_off(const Input& in, Output& out) {
  if (!order_ || in.countdown.committed()) return;
  order_.reset();
  abort_due_.reset();
  out.lines.emplace_back("abort: called off, because the job has moved on");
}

}  // namespace hangtrace
