#include "dump/protocol/countdown.h"

#include <utility>

namespace hangtrace {

void Countdown::obey(const std::optional<AbortOrder>& order, Time now) noexcept {
  if (committed_) return;
  if (order && order_) {
    order_ = {std::min(order->end, order_->end), order->certain || order_->certain};
  } else {
    order_ = order;
    began_ = now;
  }
}

void Countdown::note_progress(uint64_t progress, Time now) noexcept {
  if (std::exchange(progress_, progress) == progress) return;
  if (now - std::exchange(moved_, now) >= Periods{timeout_}.trouble) resumed_ = now;
}

bool Countdown::commit(Time now) noexcept {
  return committed_ = committed_ || (order_ && order_->end - now <= Periods{timeout_}.last_dump &&
                                     (order_->certain || !objects(now)));
}

}  // namespace hangtrace
