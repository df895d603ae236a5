// The time until HANGTRACE_ON_HANG=abort ends this process. It can be called off until the last moment.
#pragma once

#include <optional>

#include "dump/protocol/periods.h"

namespace hangtrace {

// EX_TEMPFAIL of sysexits.h: the job may work if it is started again.
constexpr int kAbortStatus = 75;

struct AbortOrder {
  Time end{};
  bool certain = false;  // the process's own progress does not stop it

  friend bool operator==(const AbortOrder&, const AbortOrder&) = default;
};

// It is apart from the Protocol because it has to run on while that waits for the exchange.
class Countdown {
 public:
  explicit Countdown(Duration timeout) : timeout_(timeout) {}

  // The earliest end wins. No order calls it off, unless it is too late.
  void obey(const std::optional<AbortOrder>& order, Time now) noexcept;
  // `progress` changes whenever the process makes a call or its GPUs get further.
  void note_progress(uint64_t progress, Time now) noexcept;
  // True if the time has come to save the last dump, and then there is no way back.
  bool commit(Time now) noexcept;

  [[nodiscard]] const std::optional<AbortOrder>& order() const noexcept { return order_; }
  [[nodiscard]] bool committed() const noexcept { return committed_; }
  // Whether the process has lately got going again, which whoever gives an order may not know yet.
  [[nodiscard]] bool objects(Time now) const noexcept {
    return resumed_ > (order_ ? began_ : now) - timeout_;
  }

 private:
  Duration timeout_;
  std::optional<AbortOrder> order_;
  bool committed_ = false;
  Time began_{};
  uint64_t progress_ = 0;
  Time moved_ = kNever;
  Time resumed_ = kLongAgo;
};

}  // namespace hangtrace
