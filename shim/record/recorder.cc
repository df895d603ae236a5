#include "shim/record/recorder.h"

#include <utility>

#include "shim/record/deferred.h"

namespace hangtrace {

using Action = Request::Action;

Communicator* Recorder::find(const Request& request) {
  Communicator* known = records_.communicators.find(request.communicator);
  if (known != nullptr || request.communicator == nullptr || request.action == Action::Poll) return known;
  // A job may watch for a non-blocking child's handle and never ask the parent.
  records_.communicators.each([](Communicator& parent) {
    const std::shared_ptr<Deferred> deferred = Deferred::held_by(parent);
    if (deferred && deferred->awaits_a_handle()) deferred->complete(Result{}, {Completion::Kind::NextCall});
  });
  return records_.creations.adopt(request.communicator,
                                  traits(request.arguments.call).flow != Flow::Teardown);
}

void Recorder::note_poll(Communicator& communicator, Result answer) {
  if (deferred_ && answer.in_progress()) deferred_->note_polled();
  if (answer.in_progress()) return;
  if (deferred_) deferred_->complete(answer, {Completion::Kind::Polled});
  if (answer.status == Result::Status::Failed && communicator.record->error.swap(0, answer.code)) {
    records_.wake_watchdog();
  }
}

void Recorder::before(const Request& request, const Caller& caller, int depth) {
  communicator_ = find(request);
  // An answer speaks of the work that was in progress when it was asked for, not of any deferred since.
  if (communicator_ != nullptr) deferred_ = Deferred::held_by(*communicator_);
  if (request.action == Action::Poll) return;
  if (request.action == Action::Operation || request.action == Action::Create) {
    const Call call = request.arguments.call;
    const bool stands_in = communicator_ != nullptr && communicator_->stands_in;
    if (stands_in && (call == Call::CommDestroy || call == Call::CommAbort))
      records_.communicators.unbind_from_stand_in(request.communicator);
    const bool aborting = communicator_ != nullptr && !stands_in &&
                          (call == Call::CommAbort || call == Call::CommRevoke || request.aborts_parent);
    if (aborting) abort_.begin(*communicator_, call == Call::CommAbort);
    // Completing may wait for a stream, and nothing may come between an abort and NCCL.
    if (deferred_ && !aborting) {
      const auto stream = on_host(traits(call).flow) ? std::nullopt : std::optional(request.stream);
      std::exchange(deferred_, nullptr)->complete(Result{}, {Completion::Kind::NextCall, stream});
    }
    batch_.add(request, communicator_, records_.sites.capture(caller, context_), depth > 0);
  }
  if (depth > 0) return;
  if (request.action == Action::GroupDiscard) {
    batch_.discard();
  } else {
    batch_.begin();
  }
}

void Recorder::after(const Request& request, Result result, int depth) {
  if (request.action == Action::Poll) {
    if (result.status != Result::Status::NoAnswer && communicator_ != nullptr)
      note_poll(*communicator_, result);
    deferred_.reset();
    return;
  }
  if (deferred_) std::exchange(deferred_, nullptr)->complete(Result{}, {Completion::Kind::NextCall});
  abort_.finish(result);
  if (depth > 0) {
    if (request.action == Action::Operation || request.action == Action::Create) batch_.added(result);
  } else if (batch_.continues(result)) {
    batch_.defer(result, Deferred::hold);
  } else {
    batch_.finish(result);
  }
}

}  // namespace hangtrace
