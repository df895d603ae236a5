// An exchange in memory, as each node sees it in the scenario's weather.
#pragma once

#include <map>
#include <memory>

#include "dump/exchange/exchange.h"
#include "tests/protocol/scenario.h"

namespace hangtrace::simulation {

class Server {
 public:
  struct File {
    std::shared_ptr<const Dump> dump;
    std::string bytes;
  };
  using Files = std::map<std::string, File>;

  // The weather begins with the job, at `start`.
  Server(const Scenario& scenario, const Time& now, Time start)
      : scenario_(scenario), now_(now), start_(start) {}

  [[nodiscard]] bool may_lag() const { return !scenario_.store; }
  [[nodiscard]] bool answers(int node);
  // How long the errands take.
  [[nodiscard]] Duration time_for(const Errands& errands) const;

  void write(int node, const std::string& name, std::optional<File> file);
  [[nodiscard]] std::optional<File> read(int node, const std::string& name);
  [[nodiscard]] std::vector<std::string> names(int node);
  // Past any cache.
  [[nodiscard]] Files& files(int node) {
    return scenario_.weather == Weather::Split && node == 0 ? apart_ : shared_;
  }

 private:
  template <class T>
  struct Cached {
    T value;
    Time until = kLongAgo;
  };
  [[nodiscard]] Time cached_until() const;

  const Scenario& scenario_;
  const Time& now_;
  Time start_;
  Files shared_;
  Files apart_;
  bool has_lost_data_ = false;
  std::map<std::pair<int, std::string>, Cached<std::optional<File>>> contents_;
  std::map<int, Cached<std::vector<std::string>>> listings_;
};

class MemoryExchange final : public Exchange {
 public:
  MemoryExchange(Server& server, int node) : server_(server), node_(node) {}

  [[nodiscard]] std::string where() const override { return "memory"; }
  [[nodiscard]] bool may_lag() const noexcept override { return server_.may_lag(); }
  bool put(const Dump& dump) override;
  void remove(const std::string& name) override;
  void link(uint64_t home, std::span<const uint64_t> communicators) override;
  std::optional<std::vector<std::string>> list(std::span<const uint64_t> homes,
                                               std::span<const uint64_t> communicators) override;
  void get(std::span<const std::string> names, Want want, const Take& take) override;
  void put_notes(std::span<const Note> notes) override;
  std::optional<std::string> get_note(const std::string& name) override;
  bool claim(const std::string& name) override;

 private:
  bool works();

  Server& server_;
  int node_;
};

}  // namespace hangtrace::simulation
