// Ranks meet in HANGTRACE_STORE.
#pragma once

#include "dump/base/clock.h"
#include "dump/exchange/exchange.h"
#include "dump/store/keys.h"

namespace hangtrace {

// A connection lasts until the next pause, so that few are open at once. After a failure, calls fail at once
// for a while.
class StoreExchange final : public Exchange {
 public:
  // `keep_copy` is given every dump first, and must not block.
  StoreExchange(store::Address address, Duration timeout, Warn warn,
                std::function<void(const Dump&)> keep_copy);

  [[nodiscard]] std::string where() const override { return connection_.address().text(); }
  [[nodiscard]] bool may_lag() const noexcept override { return false; }
  bool put(const Dump& dump) override;
  void remove(const std::string& name) override;
  void link(uint64_t home, std::span<const uint64_t> communicators) override;
  std::optional<std::vector<std::string>> list(std::span<const uint64_t> homes,
                                               std::span<const uint64_t> communicators) override;
  void get(std::span<const std::string> names, Want want, const Take& take) override;
  void put_notes(std::span<const Note> notes) override;
  std::optional<std::string> get_note(const std::string& name) override;
  bool claim(const std::string& name) override;
  void pause() noexcept override { connection_.close(); }
  void hasten(Duration delay) noexcept override;

 private:
  // Returns whether `work` ran to its end.
  bool attempt(const std::function<void()>& work);

  store::Connection connection_;
  Periods periods_;
  Duration note_lifetime_;
  Warn warn_;
  std::function<void(const Dump&)> keep_copy_;

  Duration backoff_{};
  Clock::time_point retry_at_;
  std::atomic<bool> failing_{false};
};

}  // namespace hangtrace
