// usage: store_round redis://HOST:PORT RANKS
//
// Times rounds of comparison in a store. Each simulated rank has the library's own exchange, and all have
// work at the same moment, as when a whole job passes its timeout.
#include <fmt/format.h>

#include <deque>
#include <thread>

#include "dump/exchange/store_exchange.h"
#include "shim/base/output.h"
#include "shim/watchdog/peers.h"
#include "tools/benchmarks/synthetic.h"

namespace hangtrace {
namespace {

using namespace std::chrono_literals;

constexpr int kRounds = 5;
constexpr size_t kThreads = 256;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

uint64_t statistic(store::Connection& connection, const std::string& section, const std::string& name) {
  const std::string text = connection.run(store::Command{"INFO", section}).text.value_or("");
  const size_t at = text.find("\n" + name + ":");
  if (at == std::string::npos) throw std::runtime_error("the store does not tell " + name);
  return std::stoull(text.substr(at + name.size() + 2));
}

// All ranks but the first. A thread for each would starve a server on the same machine, so they share some.
class Crowd {
 public:
  Crowd(const store::Address& address, const synthetic::Job& job, int32_t ranks) {
    for (int32_t rank = 1; rank < ranks; ++rank) {
      Rank& added = ranks_.emplace_back(address, job.heartbeat(rank));
      if (!added.beat()) throw std::runtime_error("the store cannot be used");
    }
  }

  // Returns how many could not publish.
  uint64_t beat() {
    std::vector<std::pair<Clock::time_point, Rank*>> turns;
    turns.reserve(ranks_.size());
    const Clock::time_point now = Clock::now();
    for (Rank& rank : ranks_) turns.emplace_back(now + rank.exchange.stagger(), &rank);
    std::ranges::sort(turns);
    std::atomic<size_t> next{0};
    std::atomic<uint64_t> failed{0};
    const auto take_turns = [&] {
      for (size_t turn = next++; turn < turns.size(); turn = next++) {
        std::this_thread::sleep_until(turns[turn].first);
        if (!turns[turn].second->beat()) ++failed;
      }
    };
    std::vector<std::jthread> threads(kThreads);
    for (std::jthread& thread : threads) thread = std::jthread(take_turns);
    threads.clear();
    return failed;
  }

 private:
  struct Rank {
    Rank(const store::Address& address, Snapshot first)
        : heartbeat(std::move(first)),
          exchange(address, heartbeat.timeout, warn, [](const Snapshot& /*copy*/) {}) {}

    bool beat() {
      heartbeat.pulse += 1ms;
      const bool arrived = exchange.put(heartbeat);
      exchange.get_note(notice_name(heartbeat.home));
      exchange.pause();
      return arrived;
    }

    Snapshot heartbeat;
    StoreExchange exchange;
  };

  std::deque<Rank> ranks_;
};

bool measure(const store::Address& address, int32_t ranks) {
  const synthetic::Job job({.ranks = ranks, .seed = 1});
  Crowd crowd(address, job, ranks);
  const Snapshot own = job.heartbeat(0);
  StoreExchange exchange(address, own.timeout, warn, [](const Snapshot& /*copy*/) {});
  Neighbours neighbours(exchange, own.clock);
  Peers peers(exchange, neighbours, own.timeout);
  bool right = exchange.put(own);

  std::atomic<uint64_t> most_open{0};
  const std::jthread counter([&](const std::stop_token& stop) {
    for (store::Connection connection(address, 1min); !stop.stop_requested();
         std::this_thread::sleep_for(5ms))
      most_open = std::max(most_open.load(), statistic(connection, "clients", "connected_clients"));
  });

  fmt::print("| Round | All ranks publish, s | Failed | Most connections | Comparison, s |\n");
  fmt::print("| --- | --- | --- | --- | --- |\n");
  for (int round = 1; round <= kRounds; ++round) {
    Clock::time_point start = Clock::now();
    const uint64_t failed = crowd.beat();
    const double publishing = seconds_since(start);
    start = Clock::now();
    peers.refresh(own, 0);
    const Report& report = peers.judge(false);
    exchange.put_note(std::array{notice_name(own.home)}, encode(Notice{{own.instance, own.pid}}));
    exchange.pause();
    fmt::print("| {} | {:.2f} | {} | {} | {:.2f} |\n", round, publishing, failed, most_open.exchange(0),
               seconds_since(start));
    right = right && report.ranks.size() == static_cast<size_t>(ranks) &&
            report.culprit_ranks() == job.culprits();
  }
  store::Connection connection(address, 1min);
  fmt::print("\n{} connections were refused, and the store holds {} MiB.\n",
             statistic(connection, "stats", "rejected_connections"),
             statistic(connection, "memory", "used_memory") >> 20);
  return right;
}

}  // namespace
}  // namespace hangtrace

int main(int argc, char** argv) try {
  const auto address = hangtrace::store::parse_address(argc == 3 ? argv[1] : "");
  if (!address || std::stoi(argv[2]) < 2)
    throw std::runtime_error("needs redis://HOST:PORT and 2 or more ranks");
  if (hangtrace::measure(*address, std::stoi(argv[2]))) return 0;
  throw std::runtime_error("a round did not find the planted culprit");
} catch (const std::exception& error) {
  std::fprintf(stderr, "store_round: %s\n", error.what());
  return 1;
}
