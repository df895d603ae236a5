#include "shim/watchdog/watchdog.h"

#include <fmt/format.h>
#include <unistd.h>

#include <thread>

#include "dump/exchange/folder_exchange.h"
#include "dump/exchange/store_exchange.h"
#include "dump/format/periods.h"
#include "shim/base/output.h"
#include "shim/hardware/gpu_core.h"
#include "shim/stacks/threads.h"
#include "shim/watchdog/life.h"
#include "shim/watchdog/prune.h"

namespace hangtrace {
namespace {

using namespace std::chrono_literals;

constexpr Duration kExitBound = 2s;
constexpr Duration kLongestPastTheEnd = 4s;  // for the last dump
constexpr Duration kTimeForACore = 3s;
constexpr Duration kSlowestQuery = 250ms;
constexpr Duration kPulseInACountdown = 25ms;

void warn_of_no_thread() {
  static std::atomic<bool> warned{false};
  if (!warned.exchange(true))
    warn("cannot start a thread; this rank is recorded, but may not be compared with the others");
}

}  // namespace

Watchdog::Watchdog(const Storage& storage, const Settings& settings)
    : storage_(storage),
      settings_(settings),
      mailbox_(live::mailbox_of(storage.view())),
      pulse_(storage.view()),
      standstill_(pulse_, settings.timeout),
      drivers_(pulse_, settings.timeout),
      proxies_(storage.view(), settings.timeout),
      actions_(settings),
      exchange_(make_exchange()),
      participant_(pulse_, standstill_, saver_, *exchange_, actions_, settings.timeout),
      line_printer_(pulse_, settings.timeout) {}

std::unique_ptr<Exchange> Watchdog::make_exchange() {
  if (!settings_.store) return std::make_unique<FolderExchange>(settings_.folder, warn);
  const auto keep_copy = [&copy = folder_copy_.emplace(settings_.folder)](const Dump& dump) {
    copy.put(dump);
  };
  return std::make_unique<StoreExchange>(*settings_.store, settings_.timeout, warn, keep_copy);
}

void Watchdog::start() {
  prepare_for_stacks();
  const auto last_dump = [this] {
    last_dump_ = participant_.finish() ? LastDump::Published : LastDump::Made;
  };
  const auto take_part = [this] {
    const Duration rest = participant_.step();
    if (participant_.neighbours().needs_watching()) witness_worker_.wake();
    return rest;
  };
  const auto witness = [this]() -> Duration {
    const Neighbours::Watch seen = participant_.neighbours().watch();
    if (seen == Neighbours::Watch::Ended) {
      saw_a_death_ = time_now();
      exchange_worker_.wake();
      pulse_worker_.wake();
    }
    return seen == Neighbours::Watch::Nobody ? 1h : 0h;
  };
  const auto look_at_threads = [this] {
    proxies_.look();
    return drivers_.step();
  };
  const auto prune = [path = default_folder()] {
    prune_folder(path);
    return 24h;
  };
  const bool started =
      pulse_worker_.start(
          "hangtrace-pulse", [this] { return keep_pulse(); },
          [this] {
            warn_of_limits();
            line_printer_.finish();
          }) &&
      saver_.start([this] { exchange_worker_.wake(); }) &&
      exchange_worker_.start("hangtrace-peers", take_part, last_dump) &&
      witness_worker_.start("hangtrace-watch", witness) &&
      driver_worker_.start("hangtrace-waits", look_at_threads, [this] { drivers_.check(); }) &&
      (!folder_copy_ || folder_copy_->start()) && actions_.start() &&
      (!settings_.folder.empty() || prune_worker_.start("hangtrace-prune", prune));
  if (!started) warn_of_no_thread();
}

void Watchdog::watch(device::Devices& devices, const char* last_error) {
  if (settings_.gpu_core && settings_.abort_on_hang && gpu_core_name().empty()) {
    warn(
        "ignoring HANGTRACE_GPU_CORE, which must be set when the process starts, with no settings of your "
        "own for "
        "CUDA's cores, no % in HANGTRACE_DIR, and a /dev/shm that can be written");
  }
  if (!health_.start(last_error, settings_.hardware)) warn_of_no_thread();
  storage_.view().header().events_queried.set(now_ns());
  devices_ = &devices;
  const auto query = [this] {
    query_events();
    return std::min(settings_.timeout / 32, kSlowestQuery);
  };
  if (settings_.marks != Marks::Off &&
      !event_worker_.start("hangtrace-gpu", query, [this] { query_events(); }))
    warn_of_no_thread();
}

void Watchdog::wake() noexcept {
  mailbox_.news.add(1);
  exchange_worker_.wake();
}

void Watchdog::flush() {
  if (storage_.view().header().exited.get() != 0) return;
  const Duration patience = participant_.reaches_the_exchange() ? 250ms : 0ms;
  participant_.flush(Clock::now() + patience, [this] { exchange_worker_.wake(); });
}

void Watchdog::query_events() noexcept {
  const uint64_t began = now_ns();
  devices_.load()->query_events();
  storage_.view().header().events_queried.set(began);
}

// With no reporter to give the word, a stuck rank leaves the others time to print their lines, and ends.
void Watchdog::consider_aborting_alone(bool has_just_spoken) {
  if (has_just_spoken && !abort_alone_at_) abort_alone_at_ = Clock::now() + stale_after(settings_.timeout);
  if (!abort_alone_at_ || Clock::now() < *abort_alone_at_ || !actions_.may_abort()) return;
  const Snapshot own = pulse_.snapshot(live::Depth::Summary);
  const bool stuck = std::ranges::any_of(own.pending, [&](const Operation& wait) {
    return own.is_wait(wait) && wait.waited >= settings_.timeout &&
           (settings_.abort_any || !wait.is_outside());
  });
  abort_alone_at_.reset();
  if (!stuck || actions_.time_left()) return;
  if (participant_.contact() == Contact::Reported) {
    abort_alone_at_ = Clock::now() + stale_after(settings_.timeout);
    return;
  }
  actions_.obey(AbortOrder{time_now(), true});
  if (!actions_.count_down(pulse_.progress())) return;
  print(fmt::format("hangtrace: abort: no reporter can be reached; ending this process with exit code {}\n",
                    kAbortStatus));
  abort_process();
}

void Watchdog::warn_of_limits() {
  const uint64_t hit = pulse_.header().limits.get();
  for (const LimitWords& words : kLimits) {
    if ((hit & ~warned_limits_ & bit_of(words.limit)) != 0)
      warn(fmt::format("{}; {}", words.what, words.effect));
  }
  warned_limits_ = hit;
}

Duration Watchdog::keep_pulse() {
  pulse_.beat();
  if (!std::exchange(has_begun_, true)) {
    begin_life(mailbox_);
    // Only now can it be found, so two that began together may have missed each other.
    mailbox_.bell.add(1);
    sweep_leftovers();
  }
  warn_of_limits();
  consider_aborting_alone(line_printer_.step(participant_.contact()));
  if (std::exchange(bell_, mailbox_.bell.get()) != bell_) exchange_worker_.wake();
  if (standstill_.step()) wake();
  // Its last pulse is all that shows that a witness was not killed together with its neighbour.
  const Duration rest =
      std::min(pulse_period(settings_.timeout),
               time_now() < saw_a_death_.load() + 2 * kOneSignal ? kOneSignal / 8 : Duration::max());
  if (!settings_.abort_on_hang) return rest;
  // The reporter must hear of progress in time to call the abort off.
  const bool moved = std::exchange(progress_, pulse_.progress()) != progress_;
  if (moved && actions_.time_left()) wake();
  if (actions_.count_down(progress_)) abort_process();
  return std::min(rest, actions_.time_left() ? kPulseInACountdown : Duration::max());
}

void Watchdog::abort_process() noexcept {
  save_last_dump(live::kTerminated | kAbortStatus);
  if (mailbox_.blamed.get() != 0) take_gpu_core();
  // The launcher would kill a culprit in the middle of its core if any rank ended sooner.
  std::this_thread::sleep_for(actions_.time_left().value_or(0s) + (settings_.gpu_core ? kTimeForACore : 0s));
  remove_gpu_core_pipe();
  finish_output(Clock::now() + 250ms);
  // No handler runs: those of CUDA and of the frameworks would wait for what is stuck.
  _exit(kAbortStatus);
}

void Watchdog::begin_exit(int status) noexcept {
  // The job may be failing on the errors that the end of its other ranks causes. Or it has got to its own
  // end, and the abort is about to be called off.
  const Clock::time_point bound = Clock::now() + actions_.time_left().value_or(0s) + kLongestPastTheEnd;
  while (actions_.time_left() && Clock::now() < bound) std::this_thread::sleep_for(10ms);
  exit_status_ = status;
  event_worker_.stop(Clock::now() + 250ms);
  health_.stop(Clock::now() + 100ms);
  if (device::Devices* devices = devices_) devices->retire();
}

void Watchdog::save_last_dump(uint64_t how) noexcept {
  driver_worker_.stop(Clock::now() + 100ms);
  // One that ends well with no communicator leaves nothing, unless it has to take a report back.
  if (how == 0 && mailbox_.saved_round.get() == 0) storage_.view().header().launch.set(0);
  storage_.view().header().exited.set(live::kExited | how);
  const Clock::time_point deadline = Clock::now() + kExitBound;
  exchange_->hasten(participant_.periods().exit_spread);
  participant_.neighbours().stop_watching();
  exchange_worker_.stop(deadline);
  saver_.stop(deadline);
  const LastDump last_dump = last_dump_;
  const bool copied = folder_copy_ && folder_copy_->stop(deadline);
  if (last_dump == LastDump::Published || (last_dump == LastDump::Made && copied)) storage_.remove_file();
  actions_.stop(std::max(deadline, Clock::now() + 100ms));
}

void Watchdog::finish_exit() noexcept {
  save_last_dump(static_cast<uint8_t>(exit_status_));
  const Clock::time_point deadline = Clock::now() + 250ms;
  pulse_worker_.stop(deadline);
  prune_worker_.stop(deadline);
  witness_worker_.stop(Clock::now() + 10ms);
  remove_gpu_core_pipe();
  finish_output(deadline);
}

}  // namespace hangtrace
