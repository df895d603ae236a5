// How well a process sees the others through the exchange, and so how long a silence must last to mean
// anything.
#pragma once

#include <optional>

#include "dump/protocol/periods.h"

namespace hangtrace {

class Sight {
 public:
  // A folder may answer from a cache; a store does not.
  explicit Sight(bool may_lag) : proven_(!may_lag) {}

  // Two reads in a row gave different writings of one author on another node, who wrote `skipped` more in
  // between.
  void note_change(Duration read_apart, Duration written_apart, uint64_t skipped, Time now,
                   const Periods& periods) {
    const Duration missed =
        static_cast<int64_t>(std::min<uint64_t>(skipped, 1 << 16)) * (periods.heartbeat + periods.tick);
    // What the first read gave may have been the newest for most of a heartbeat.
    const Duration unseen_for = written_apart - read_apart - periods.heartbeat;
    // After an outage, the writings that are missing never arrived.
    if (read_apart <= periods.stale && now - blinded_ > periods.late)
      note_lag(std::min({unseen_for, missed, periods.longest_lag}), now, periods);
  }
  void note_lag(Duration lag, Time now, const Periods& periods) {
    // A cache may have been filled long before the first look, so its first turn can be a short one.
    first_lag_ = std::min(first_lag_, now);
    proven_ = proven_ || now - first_lag_ >= lag;
    lag_.note(std::max(lag, Duration{}), now, periods);
  }
  // What is slow for this process is likely to be slow for the others.
  void note_delay(Duration delay, Time now, const Periods& periods) {
    if (delay > patience(periods)) blinded_ = now;
    delay_.note(std::min(delay, periods.stale), now, periods);
  }
  // Whatever kept this process from looking may have kept the others from writing.
  void note_blindness(Time now) noexcept { blinded_ = now; }

  [[nodiscard]] Time blinded() const noexcept { return blinded_; }
  // Of the exchange, if it has been measured.
  [[nodiscard]] std::optional<Duration> cache_lag() const noexcept {
    return proven_ ? std::optional(lag_.value) : std::nullopt;
  }
  // By which news may be late.
  [[nodiscard]] Duration lag() const noexcept { return lag_.value + delay_.value; }
  // Before another process is taken to have left its post.
  [[nodiscard]] Duration patience(const Periods& periods) const noexcept {
    return std::max(periods.stale, periods.heartbeat + 2 * lag());
  }
  // Before it is said to be silent, for which it may be blamed.
  [[nodiscard]] Duration silence(const Periods& periods) const noexcept {
    return std::max(patience(periods), proven_ ? Duration{} : periods.longest_lag);
  }

 private:
  // The largest of the recent measurements.
  struct Peak {
    Duration value{};
    Time until = kLongAgo;

    void note(Duration measured, Time now, const Periods& periods) {
      if (measured >= value || now > until) *this = {measured, now + 3 * measured + periods.stale};
    }
  };

  bool proven_;
  Time first_lag_ = kNever;
  Peak lag_;
  Peak delay_;
  Time blinded_ = kLongAgo;
};

}  // namespace hangtrace
