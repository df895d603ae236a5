#include "shim/base/output.h"

#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <ctime>
#include <deque>
#include <mutex>
#include <thread>

#include "dump/base/files.h"
#include "dump/report/words.h"
#include "shim/base/standard_error.h"

namespace hangtrace {

namespace {

constexpr auto kPatience = std::chrono::milliseconds(100);
constexpr size_t kMaxBacklog = 64;

[[gnu::tls_model("initial-exec")]] constinit thread_local bool must_not_block = false;

// A job that made its standard error non-blocking does not expect its own threads to wait there.
void write_out(std::string_view text, int patience_ms = static_cast<int>(kPatience.count())) noexcept {
  if (!has_standard_error()) return;
  sigset_t raised_by_write;
  sigset_t blocked;
  sigset_t already_pending;
  sigemptyset(&raised_by_write);
  sigaddset(&raised_by_write, SIGPIPE);
  sigaddset(&raised_by_write, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &raised_by_write, &blocked);
  sigpending(&already_pending);
  if (!write_all(STDERR_FILENO, text, patience_ms) && sigismember(&already_pending, SIGPIPE) == 0) {
    const timespec no_wait{};
    sigtimedwait(&raised_by_write, nullptr, &no_wait);
  }
  pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
}

// Its thread lives only while there is something to write.
class Backlog {
 public:
  // Never destroyed, because that thread may be blocked at exit.
  static Backlog& instance() {
    static auto* backlog = new Backlog;
    return *backlog;
  }

  void add(std::string_view text) {
    std::unique_lock lock(mutex_);
    const bool was_idle = !writing_;
    if (was_idle) std::thread([this] { write_all_texts(); }).detach();
    writing_ = true;
    if (texts_.size() < kMaxBacklog) texts_.emplace_back(text);
    if (!was_idle) return;
    idle_.wait_for(lock, kPatience, [&] { return !writing_; });
  }

  void wait(Clock::time_point deadline) {
    std::unique_lock lock(mutex_);
    idle_.wait_until(lock, deadline, [&] { return !writing_; });
  }

 private:
  void write_all_texts() {
    std::unique_lock lock(mutex_);
    while (!texts_.empty()) {
      const std::string text = std::move(texts_.front());
      texts_.pop_front();
      lock.unlock();
      write_out(text, -1);
      lock.lock();
    }
    writing_ = false;
    idle_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable idle_;
  std::deque<std::string> texts_;
  bool writing_ = false;
};

}  // namespace

void never_block_on_output() noexcept { must_not_block = true; }

void finish_output(Clock::time_point deadline) noexcept try {
  Backlog::instance().wait(deadline);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): with no memory, there is no backlog.
}

void print(std::string_view text) noexcept try {
  if (must_not_block) {
    Backlog::instance().add(text);
  } else {
    write_out(text);
  }
} catch (const std::exception&) {
  // With no thread or no memory to be had, blocking is better than silence.
  write_out(text);
}

void warn(std::string_view text) noexcept try {
  print("hangtrace: warning: " + printable(text) + "\n");
} catch (const std::bad_alloc&) {
  print("hangtrace: warning: out of memory\n");
}

}  // namespace hangtrace
