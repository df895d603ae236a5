#include "shim/record/abort.h"

#include "dump/base/clock.h"

namespace hangtrace {

void Abort::freeze(Communicator& communicator) {
  frozen_.emplace_back(&communicator, communicator.state());
  live::Tables& tables = records_.view.tables();
  for (uint64_t index = 0; communicator.record->captured.get() != 0 && index < tables.header.channels.get();
       ++index) {
    live::ChannelRecord& channel = tables.channels[index];
    const uint64_t track = channel.track.get();
    if (track == 0 || live::peek(channel.identity).communicator != communicator.index) continue;
    const auto progress = live::read_progress(records_.view.pinned().tracks[track - 1], channel.issued.get());
    channel.aborted_reached.set(progress.reached);
    channel.aborted_finished.set(progress.finished);
  }
  communicator.record->aborted.set(now_ns());
  records_.ring.abort(communicator.index);
  communicator.set_state(MemberState::Aborted);
}

void Abort::begin(Communicator& communicator, bool for_good) {
  if (communicator.state() != MemberState::Aborted) freeze(communicator);
  records_.communicators.each([&](Communicator& other) {
    if (other.family != communicator.family || other.state() != MemberState::Ready) return;
    if (for_good || records_.ring.abort(other.index)) freeze(other);
  });
  records_.wake_watchdog();
}

void Abort::finish(Result result) noexcept {
  for (const auto& [communicator, state] : frozen_) {
    if (!result.rejected()) break;
    records_.ring.undo_abort(communicator->index);
    communicator->record->aborted.set(0);
    communicator->set_state(state);
    records_.wake_watchdog();
  }
  frozen_.clear();
}

}  // namespace hangtrace
