// usage: crowd FOLDER|redis://HOST:PORT RANKS missing|dead [MILLISECONDS_PER_FILE]
//
// Runs the real protocol for each node of a large job, on the real clock and a real exchange. The job is
// healthy at first, and then one rank stops or dies. Prints a row: the load on the exchange before and after,
// and the time to the report.
#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdarg>
#include <deque>
#include <queue>
#include <thread>

#include "dump/exchange/errands.h"
#include "dump/exchange/folder_exchange.h"
#include "dump/exchange/store_exchange.h"
#include "dump/protocol/protocol.h"
#include "tools/benchmarks/synthetic.h"

namespace hangtrace {
namespace {

using namespace std::chrono_literals;
using synthetic::kRanksPerNode;
using synthetic::kTimeout;

constexpr size_t kThreads = 128;  // a thread for each node would starve a server on the same machine
constexpr Duration kStartingFor = 15s;
constexpr Duration kSettlingFor = 15s;
constexpr Duration kMeasuredFor = 30s;
constexpr Duration kBellAndStacks = 350ms;

std::atomic<uint64_t> path_calls{0};
Duration delay_per_path{};

void count_path_call() {
  ++path_calls;
  std::this_thread::sleep_for(delay_per_path);
}

void complain(std::string_view text) { fmt::print(stderr, "crowd: {}\n", text); }

struct Story {
  synthetic::Job healthy;
  synthetic::Job hung;
  bool dies;
  int32_t culprit;
  Time began;
  Time hangs_at = began + kStartingFor + kSettlingFor + kMeasuredFor;
};

// A node's spokesman. Its neighbours do nothing but save their dumps when it does.
class CrowdNode final : public Node {
 public:
  CrowdNode(const Story& story, int32_t first_rank, std::unique_ptr<Exchange> exchange)
      : story_(story),
        first_rank_(first_rank),
        exchange_(std::move(exchange)),
        protocol_(kTimeout, exchange_->may_lag()) {
    for (int32_t rank = first_rank; rank < first_rank + kRanksPerNode; ++rank) {
      const Snapshot snapshot = story.healthy.heartbeat(rank);
      const Neighbour process{.seniority = {rank, rank, snapshot.instance}};
      if (rank != first_rank) {
        in_.neighbours.push_back(process);
        continue;
      }
      in_.self = process;
      in_.anchor = *snapshot.anchor();
      in_.home = snapshot.home;
      in_.dump_name = file_name(snapshot);
      // The synthetic job's own times hold at this moment.
      offset_ = snapshot.pulse - synthetic::kStuckFor - story.hangs_at;
    }
    in_.relay.arrived = story.began + offset_;
  }

  // Returns when it next has something to do.
  Time work(const std::function<void(const Report&)>& announce, const std::atomic<bool>& done) {
    while (!done) {
      look();
      const Output out = protocol_.step(in_);
      if (out.relay) in_.relay = *out.relay;
      if (out.report != nullptr) announce(*out.report);
      in_.results = run_errands(out.errands, in_, *this, *exchange_);
      if (out.save) {
        order_ = out.save;
        saved_at_ = time_now();
      }
      if (!out.errands.empty() || out.wake <= in_.now) continue;
      exchange_->pause();
      const Time wake = std::min(out.wake - offset_, order_ ? saved_at_ + kBellAndStacks : kNever);
      return has_the_death() && time_now() < story_.hangs_at ? std::min(wake, story_.hangs_at) : wake;
    }
    return kNever;
  }

  Snapshot read(uint64_t instance, bool /*history*/, bool /*stacks*/) override {
    const Duration stuck_for = time_now() - story_.hangs_at;
    const synthetic::Job& job = stuck_for < 0s ? story_.healthy : story_.hung;
    return job.heartbeat(rank_of(instance), stuck_for - synthetic::kStuckFor, false);
  }

  std::optional<Snapshot> saved(uint64_t instance, uint32_t /*round*/) override {
    return story_.hung.saved(rank_of(instance), saved_at_ - story_.hangs_at - synthetic::kStuckFor, false);
  }

 private:
  Saving go_on_saving() {
    if (!order_) return Saving::No;
    if (time_now() < saved_at_ + kBellAndStacks) return Saving::UnderWay;
    const uint32_t round = order_->round;
    order_.reset();
    if (round == 0) {
      ++in_.self.kept;
    } else {
      in_.self.saved_round = round;
      for (Neighbour& neighbour : in_.neighbours) neighbour.saved_round = round;
    }
    return Saving::Shared;
  }

  [[nodiscard]] bool has_the_death() const {
    return story_.dies && story_.culprit / kRanksPerNode == first_rank_ / kRanksPerNode;
  }

  [[nodiscard]] int32_t rank_of(uint64_t instance) const {
    const auto neighbour = std::ranges::find(in_.neighbours, instance, &Neighbour::instance);
    return neighbour != in_.neighbours.end() ? neighbour->seniority.place : first_rank_;
  }

  void look() {
    in_.now = in_.self.pulse = time_now() + offset_;
    in_.saving = go_on_saving();
    in_.standstills = time_now() >= story_.hangs_at + settled_after(kTimeout) ? 1 : 0;
    for (Neighbour& neighbour : in_.neighbours) {
      const bool dead =
          story_.dies && neighbour.seniority.place == story_.culprit && time_now() >= story_.hangs_at;
      neighbour.pulse = dead ? story_.hangs_at + offset_ : in_.now;
      neighbour.ended = neighbour.witnessed = dead;
      if (dead) neighbour.died = neighbour.pulse;
    }
  }

  const Story& story_;
  int32_t first_rank_;
  std::unique_ptr<Exchange> exchange_;
  Protocol protocol_;
  Input in_{.countdown = Countdown(kTimeout)};
  Duration offset_{};  // of the node's clock
  std::optional<Save> order_;
  Time saved_at_{};
};

class Crowd {
 public:
  Crowd(const Story& story, int32_t ranks, const std::function<std::unique_ptr<Exchange>()>& connect) {
    for (int32_t rank = 0; rank < ranks; rank += kRanksPerNode)
      due_.emplace(story.began + kStartingFor * rank / ranks, &nodes_.emplace_back(story, rank, connect()));
    threads_.resize(kThreads);
    for (std::jthread& thread : threads_) thread = std::jthread([this] { serve(); });
  }
  Crowd(const Crowd&) = delete;
  Crowd& operator=(const Crowd&) = delete;
  ~Crowd() { finish(std::nullopt); }

  // The first report's culprits.
  std::optional<std::vector<GlobalRank>> wait_for_report(Duration patience) {
    std::unique_lock lock(mutex_);
    finished_.wait_for(lock, patience, [&] { return done_.load(); });
    return culprits_;
  }

 private:
  void finish(std::optional<std::vector<GlobalRank>> culprits) {
    const std::lock_guard lock(mutex_);
    if (!done_.exchange(true)) culprits_ = std::move(culprits);
    finished_.notify_all();
    turn_.notify_all();
  }

  // One thread at a time waits for the next node that is due.
  void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      turn_.wait(lock, [&] { return done_ || (!waiting_ && !due_.empty()); });
      waiting_ = true;
      while (!done_ && due_.top().first > time_now())
        finished_.wait_for(lock, std::min<Duration>(due_.top().first - time_now(), 5ms));
      waiting_ = false;
      if (done_) return;
      CrowdNode* node = due_.top().second;
      due_.pop();
      turn_.notify_one();
      lock.unlock();
      const Time next = node->work([&](const Report& report) { finish(report.culprit_ranks()); }, done_);
      lock.lock();
      due_.emplace(next, node);
    }
  }

  using Due = std::pair<Time, CrowdNode*>;
  std::deque<CrowdNode> nodes_;
  std::mutex mutex_;
  std::condition_variable turn_;
  std::condition_variable finished_;
  std::priority_queue<Due, std::vector<Due>, std::greater<>> due_;
  bool waiting_ = false;
  std::atomic<bool> done_{false};
  std::optional<std::vector<GlobalRank>> culprits_;
  std::vector<std::jthread> threads_;
};

uint64_t connections_so_far(const store::Address& address) {
  constexpr std::string_view kName = "total_connections_received:";
  const std::string text =
      store::Connection(address, 1min).run(store::Command{"INFO", "stats"}).text.value_or("");
  const size_t at = text.find(kName);
  if (at == std::string::npos) throw std::runtime_error("the store does not count its connections");
  return std::stoull(text.substr(at + kName.size()));
}

void measure(const std::string& where, int32_t ranks, bool dies) {
  // The culprit is on another node than the reporter, and is not a spokesman.
  synthetic::Plan plan{.ranks = ranks, .fault = dies ? synthetic::Fault::Dead : synthetic::Fault::Missing};
  const auto culprit = [&] { return static_cast<int32_t>(synthetic::Job(plan).culprits().front()); };
  while (culprit() < kRanksPerNode || culprit() % kRanksPerNode == 0) ++plan.seed;
  const Story story{synthetic::Job({ranks, plan.seed, synthetic::Fault::None}), synthetic::Job(plan), dies,
                    culprit(), time_now()};

  const std::optional<store::Address> address = store::parse_address(where);
  const auto load = [&] { return address ? connections_so_far(*address) : path_calls.load(); };
  Crowd crowd(story, ranks, [&]() -> std::unique_ptr<Exchange> {
    if (address)
      return std::make_unique<StoreExchange>(*address, kTimeout, complain, [](const Dump& /*copy*/) {});
    return std::make_unique<FolderExchange>(where, complain);
  });
  if (crowd.wait_for_report(story.hangs_at - kMeasuredFor - time_now()))
    throw std::runtime_error("a false alarm");
  const uint64_t settled = load();
  if (crowd.wait_for_report(story.hangs_at - time_now())) throw std::runtime_error("a false alarm");
  const uint64_t healthy = load();
  const auto culprits = crowd.wait_for_report(4 * kTimeout);
  const double took = std::chrono::duration<double>(time_now() - story.hangs_at).count();
  if (culprits != story.hung.culprits())
    throw std::runtime_error(culprits ? "the wrong rank is named" : "no report");
  fmt::print("| {} | {} | {} | {} | {:.0f} | {:.1f} |\n",
             address ? "Redis" : fmt::format("folder, {} ms a call", delay_per_path / 1ms), ranks,
             dies ? "death" : "late rank", (healthy - settled) / (kMeasuredFor / 1s),
             static_cast<double>(load() - healthy) / took, took);
  std::fflush(stdout);
}

}  // namespace
}  // namespace hangtrace

// Every call of the exchange that takes a path.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved.
extern "C" int openat64(int folder, const char* path, int flags, ...) {
  static auto* const real = reinterpret_cast<decltype(openat64)*>(dlsym(RTLD_NEXT, "openat64"));
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  hangtrace::count_path_call();
  return real(folder, path, flags, mode);
}

extern "C" int renameat(int from_folder, const char* from, int to_folder, const char* to) noexcept {
  static auto* const real = reinterpret_cast<decltype(renameat)*>(dlsym(RTLD_NEXT, "renameat"));
  hangtrace::count_path_call();
  return real(from_folder, from, to_folder, to);
}

extern "C" int unlinkat(int folder, const char* path, int flags) noexcept {
  static auto* const real = reinterpret_cast<decltype(unlinkat)*>(dlsym(RTLD_NEXT, "unlinkat"));
  hangtrace::count_path_call();
  return real(folder, path, flags);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

int main(int argc, char** argv) try {
  const int ranks = argc >= 4 ? std::stoi(argv[2]) : 0;
  if (ranks < 16 || ranks % hangtrace::kRanksPerNode != 0)
    throw std::runtime_error("needs a folder or a store, a multiple of 8 ranks from 16 on, and a fault");
  if (argc > 4) hangtrace::delay_per_path = std::chrono::milliseconds(std::stoi(argv[4]));
  hangtrace::measure(argv[1], ranks, argv[3] == std::string_view("dead"));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "crowd: %s\n", error.what());
  return 1;
}
