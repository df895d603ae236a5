#include "shim/record/recorder.h"

#include "shim/clock.h"
#include "shim/record/deferred.h"

namespace hangtrace {

using Action = Request::Action;

Communicator* Recorder::find(Handle handle) {
  if (Communicator* known = books_.communicators.find(handle)) return known;
  if (handle == nullptr) return nullptr;
  // A job may watch for a non-blocking child's handle and never ask the parent.
  books_.communicators.each_deferred([](Communicator& parent) {
    if (parent.splits != 0 || !parent.offspring.empty()) Deferred::complete(parent, result::kSuccess, false);
  });
  return books_.births.adopt(handle);
}

// Operations that an abort ends look finished, so what is known of them is frozen first.
void Recorder::note_abort(Communicator& communicator) {
  if (communicator.state() == MemberState::Aborted) return;
  live::Tables& tables = books_.view.tables();
  for (uint64_t index = 0; communicator.record->captured.get() != 0 && index < tables.header.channels.get();
       ++index) {
    live::ChannelRecord& channel = tables.channels[index];
    const uint64_t track = channel.track.get();
    if (track == 0 || live::peek(channel.identity).communicator != communicator.index) continue;
    const auto progress = live::read_progress(books_.view.pinned().tracks[track - 1], channel.issued.get());
    channel.aborted_reached.set(progress.reached);
    channel.aborted_finished.set(progress.finished);
  }
  communicator.record->aborted.set(now_ns());
  books_.ring.abort(communicator.index);
  communicator.set_state(MemberState::Aborted);
  books_.wake_watchdog();
}

void Recorder::note_poll(const Request& request) {
  Communicator* communicator = books_.communicators.find(request.communicator);
  if (communicator == nullptr || request.list == nullptr) return;
  const int answer = *request.list;
  if (answer == result::kInProgress) {
    Deferred::note_polled(*communicator);
    return;
  }
  Deferred::complete(*communicator, answer, true);
  if (result::is_error(answer) && !result::is_rejection(answer) &&
      communicator->record->error.swap(0, static_cast<uint64_t>(answer))) {
    books_.wake_watchdog();
  }
}

void Recorder::before(const Request& request, const Caller& caller, int depth) {
  if (request.action == Action::Operation || request.action == Action::Create) {
    Communicator* communicator = find(request.communicator);
    if (communicator != nullptr) {
      const Call call = request.arguments.call;
      if (call == Call::CommAbort || call == Call::CommRevoke || request.aborts_parent)
        note_abort(*communicator);
      Deferred::complete(*communicator, result::kSuccess, false);
    }
    batch_.add(request, communicator, caller, depth > 0);
  }
  if (depth > 0 || request.action == Action::Poll) return;
  if (request.action == Action::GroupDiscard) {
    batch_.discard();
  } else {
    batch_.begin();
  }
}

void Recorder::after(const Request& request, int result, int depth) {
  if (request.action == Action::Poll) {
    if (result == result::kSuccess) note_poll(request);
  } else if (depth > 0) {
    if (request.action == Action::Operation || request.action == Action::Create) batch_.added(result);
  } else if (batch_.continues(result)) {
    batch_.defer(Deferred::hold);
  } else {
    batch_.finish(result);
  }
}

}  // namespace hangtrace
