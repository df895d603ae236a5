// Ranks meet in HANGTRACE_STORE.
#pragma once

#include <random>
#include <unordered_map>
#include <unordered_set>

#include "dump/base/clock.h"
#include "dump/exchange/exchange.h"
#include "dump/store/keys.h"

namespace hangtrace {

// A connection lasts until the next pause, and the processes of a large job open theirs at random moments,
// so that few are open at once. After a failure, calls fail at once for a while.
class StoreExchange final : public Exchange {
 public:
  // `keep_copy` is given every dump first, and must not block.
  StoreExchange(store::Address address, Duration timeout, Warn warn,
                std::function<void(const Snapshot&)> keep_copy);

  [[nodiscard]] std::string where() const override { return connection_.address().text(); }
  bool put(const Snapshot& snapshot) override;
  std::vector<std::string> list() override;
  bool follow(std::span<const uint64_t> communicators) override;
  void get(std::span<const std::string> names, Want want, const Take& take) override;
  void put_note(std::span<const std::string> names, std::string_view bytes) override;
  std::optional<std::string> get_note(const std::string& name) override;
  bool claim(const std::string& name) override;
  Duration stagger() override;
  void pause() noexcept override { connection_.close(); }
  void hasten() noexcept override;

 private:
  // Returns whether `work` ran to its end.
  bool attempt(const std::function<void()>& work);
  void keep_links(const Snapshot& own, bool lost);
  Duration random_up_to(Duration limit);

  store::Connection connection_;
  Duration timeout_;
  Duration note_lifetime_;
  Warn warn_;
  std::function<void(const Snapshot&)> keep_copy_;
  std::minstd_rand random_;

  uint64_t own_instance_ = 0;
  std::vector<uint64_t> homes_;                        // ascending
  std::unordered_map<std::string, uint64_t> home_of_;  // by a process's name without the suffix
  std::unordered_set<uint64_t> linked_;
  Clock::time_point relink_at_;

  std::atomic<Duration> spread_{};
  Duration backoff_{};
  Clock::time_point retry_at_;
  std::atomic<bool> failing_{false};
};

}  // namespace hangtrace
