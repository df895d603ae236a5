#include "dump/exchange/store_exchange.h"

#include <fmt/format.h>

#include <algorithm>

#include "dump/base/random.h"
#include "dump/format/periods.h"

namespace hangtrace {
namespace {

using namespace std::chrono_literals;

constexpr Duration kSpreadPerRank = 200us;  // a few times what a short connection costs the server
constexpr Duration kLeastSpread = 50ms;
constexpr Duration kPatienceAtExit = 500ms;

std::string without_suffix(std::string_view name) { return std::string(name.substr(0, name.rfind('.'))); }

}  // namespace

StoreExchange::StoreExchange(store::Address address, Duration timeout, Warn warn,
                             std::function<void(const Snapshot&)> keep_copy)
    : connection_(std::move(address), std::clamp<Duration>(timeout / 8, 1s, 10s)),
      timeout_(timeout),
      note_lifetime_(std::max<Duration>(8 * timeout, 1h)),
      warn_(warn),
      keep_copy_(std::move(keep_copy)),
      random_(static_cast<uint32_t>(random_id() >> 32)) {}

Duration StoreExchange::random_up_to(Duration limit) {
  return Duration(std::uniform_int_distribution<int64_t>(0, limit.count())(random_));
}

bool StoreExchange::attempt(const std::function<void()>& work) {
  if (Clock::now() < retry_at_) {
    count_failure();
    return false;
  }
  try {
    work();
    backoff_ = {};
    failing_ = false;
    return true;
  } catch (const store::Error& error) {
    if (count_failure()) {
      warn_(
          fmt::format("cannot use HANGTRACE_STORE, {} ({}); until it works, each rank will speak for itself",
                      where(), error.what()));
    }
    // Short enough for a heartbeat to arrive before the reporter's patience ends, once the store is back.
    backoff_ = std::clamp(2 * backoff_, timeout_ / 64, heartbeat_period(timeout_));
    retry_at_ = Clock::now() + backoff_ - random_up_to(backoff_ / 2);
    failing_ = true;
    return false;
  }
}

Duration StoreExchange::stagger() {
  return spread_.load() < kLeastSpread ? Duration{} : random_up_to(spread_);
}

void StoreExchange::hasten() noexcept {
  connection_.cut_off_at(Clock::now() + (failing_ ? Duration{} : kPatienceAtExit + spread_.load()));
}

void StoreExchange::keep_links(const Snapshot& own, bool lost) {
  if (lost || Clock::now() >= relink_at_) {
    linked_.clear();
    relink_at_ = Clock::now() + note_lifetime_ / 4;
  }
  std::unordered_set<uint64_t> current;
  for (const Membership& member : own.memberships) current.insert({member.id, member.alias});
  current.erase(0);
  std::vector<uint64_t> fresh;
  std::ranges::copy_if(current, std::back_inserter(fresh),
                       [&](uint64_t id) { return !linked_.contains(id); });
  connection_.run(store::link(own.home, fresh, note_lifetime_));
  linked_ = std::move(current);
}

bool StoreExchange::put(const Snapshot& snapshot) {
  keep_copy_(snapshot);
  if (own_instance_ == 0) {
    own_instance_ = snapshot.instance;
    homes_ = {snapshot.home};
  }
  for (const Membership& member : snapshot.memberships)
    spread_ = std::max(spread_.load(), std::min(member.size * kSpreadPerRank, timeout_ / 32));
  return attempt([&] {
    const bool is_new = connection_.run(store::put_dump(snapshot)).front().number == 1;
    if (snapshot.instance == own_instance_) keep_links(snapshot, is_new);
  });
}

std::vector<std::string> StoreExchange::list() {
  std::vector<std::string> names;
  attempt([&] {
    for (store::DumpKey& key : store::list(connection_, homes_)) {
      home_of_[without_suffix(key.name)] = key.home;
      names.push_back(std::move(key.name));
    }
  });
  return names;
}

bool StoreExchange::follow(std::span<const uint64_t> communicators) {
  const size_t known = homes_.size();
  attempt([&] {
    std::vector<uint64_t> all;
    std::ranges::set_union(homes_, store::linked_homes(connection_, communicators), std::back_inserter(all));
    homes_ = std::move(all);
  });
  return homes_.size() > known;
}

void StoreExchange::get(std::span<const std::string> names, Want want, const Take& take) {
  if (names.empty()) return;
  std::vector<store::DumpKey> keys;
  keys.reserve(names.size());
  for (const std::string& name : names) {
    const auto home = home_of_.find(without_suffix(name));
    keys.push_back({home != home_of_.end() ? home->second : 0, name});
  }
  attempt([&] {
    store::fetch(connection_, keys, want, [&](size_t index, std::string_view bytes) {
      if (std::optional<Snapshot> snapshot = try_to_decode(bytes, want)) take(index, std::move(*snapshot));
    });
  });
}

void StoreExchange::put_note(std::span<const std::string> names, std::string_view bytes) {
  std::vector<store::Command> commands;
  for (const std::string& name : names)
    commands.push_back(
        {"SET", store::note_key(name), std::string(bytes), "EX", std::to_string(note_lifetime_ / 1s)});
  attempt([&] { connection_.run(commands); });
}

std::optional<std::string> StoreExchange::get_note(const std::string& name) {
  std::optional<std::string> bytes;
  attempt([&] { bytes = connection_.run(store::Command{"GET", store::note_key(name)}).text; });
  return bytes;
}

bool StoreExchange::claim(const std::string& name) {
  const store::Command command{
      "SET", store::note_key(name), "", "NX", "EX", std::to_string(note_lifetime_ / 1s)};
  bool won = true;
  attempt([&] { won = connection_.run(command).text.has_value(); });
  return won;
}

}  // namespace hangtrace
