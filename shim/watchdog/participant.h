// What every process does in the exchange: publish heartbeats, obey the notice, and stand in as reporter.
#pragma once

#include <atomic>
#include <condition_variable>

#include "shim/watchdog/contact.h"
#include "shim/watchdog/publisher.h"
#include "shim/watchdog/reporter.h"

namespace hangtrace {

// For one thread, which may block in the exchange. Only `hurry`, `flush` and `contact` are for others.
class Participant {
 public:
  Participant(Pulse& pulse, Exchange& exchange, Actions& actions, Duration timeout);

  // Returns how long to rest.
  Duration step();
  // Asks for a heartbeat at the next step.
  void hurry() noexcept { hurried_ = true; }
  // Has a full dump published, and waits for that until `deadline`. `wake` rouses the participant's thread.
  void flush(Clock::time_point deadline, const std::function<void()>& wake);
  // Publishes the last dump. Returns whether that worked.
  bool finish();

  [[nodiscard]] Contact contact() const noexcept;

 private:
  // Whether a reporter has lately been seen to have this job's trouble in hand.
  [[nodiscard]] bool was_heard() const noexcept;
  [[nodiscard]] bool notices_a_death() const;
  Duration work(Clock::time_point now);
  void publish(Snapshot own, uint64_t flush, Clock::time_point now);
  [[nodiscard]] const std::vector<Sighting>& sightings() const noexcept;
  void read_notice(const Membership& anchor);
  void obey_notice();
  [[nodiscard]] bool should_survey(const Membership& anchor, Clock::time_point now) const;

  Pulse& pulse_;
  Exchange& exchange_;
  Actions& actions_;
  Duration timeout_;
  Publisher publisher_;
  Neighbours neighbours_;
  Reporter reporter_;

  uint64_t anchor_ = 0;
  std::optional<Notice> notice_;
  bool notice_trusted_ = false;
  bool ids_reused_ = false;
  bool author_gone_ = false;
  Clock::time_point notice_changed_;
  Clock::time_point notice_read_;
  uint64_t failures_ = 0;
  std::vector<Sighting> sightings_;
  bool long_wait_ = false;
  Clock::time_point next_work_;
  std::optional<Clock::time_point> turn_;  // when the work that is due may begin
  Clock::time_point eager_until_;
  Clock::time_point next_beat_;
  Clock::time_point next_survey_;
  Clock::time_point last_hurry_;
  std::mutex flush_mutex_;
  std::condition_variable flush_done_;
  std::atomic<uint64_t> flush_wanted_{0};
  std::atomic<uint64_t> flushed_{0};
  std::atomic<bool> hurried_{false};
  std::atomic<bool> half_blind_{false};
  std::atomic<Clock::time_point> heard_{};
};

}  // namespace hangtrace
