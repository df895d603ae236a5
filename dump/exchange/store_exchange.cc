#include "dump/exchange/store_exchange.h"

#include <fmt/format.h>

#include <algorithm>

namespace hangtrace {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPatienceAtExit = 500ms;

store::DumpKey key_for(const std::string& name) { return {home_in(name), name}; }

}  // namespace

StoreExchange::StoreExchange(store::Address address, Duration timeout, Warn warn,
                             std::function<void(const Dump&)> keep_copy)
    : connection_(std::move(address), std::clamp<Duration>(heartbeat_period(timeout), 1s, 10s)),
      periods_{timeout},
      note_lifetime_(std::max<Duration>(8 * timeout, 1h)),
      warn_(warn),
      keep_copy_(std::move(keep_copy)) {}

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
    backoff_ = std::clamp(2 * backoff_, periods_.tick / 4, periods_.tick);
    retry_at_ = Clock::now() + backoff_;
    failing_ = true;
    return false;
  }
}

void StoreExchange::hasten(Duration delay) noexcept {
  connection_.cut_off_at(Clock::now() + (failing_ ? Duration{} : delay + kPatienceAtExit));
}

bool StoreExchange::put(const Dump& dump) {
  keep_copy_(dump);
  return attempt([&] { connection_.run(store::put_dump(dump)); });
}

void StoreExchange::remove(const std::string& name) {
  attempt([&] { connection_.run(store::remove_dump(key_for(name))); });
}

void StoreExchange::link(uint64_t home, std::span<const uint64_t> communicators) {
  attempt([&] { connection_.run(store::link(home, communicators, note_lifetime_)); });
}

std::optional<std::vector<std::string>> StoreExchange::list(std::span<const uint64_t> homes,
                                                            std::span<const uint64_t> communicators) {
  std::optional<std::vector<std::string>> names;
  attempt([&] {
    std::vector<store::DumpKey> keys =
        store::list(connection_, store::linked_homes(connection_, homes, communicators));
    names.emplace();
    for (store::DumpKey& key : keys) names->push_back(std::move(key.name));
  });
  return names;
}

void StoreExchange::get(std::span<const std::string> names, Want want, const Take& take) {
  std::vector<store::DumpKey> keys(names.size());
  std::ranges::transform(names, keys.begin(), key_for);
  attempt([&] {
    store::fetch(connection_, keys, want, [&](size_t index, std::string_view bytes) {
      if (std::optional<Dump> dump = try_to_decode(bytes, want)) take(index, std::move(*dump));
    });
  });
}

void StoreExchange::put_notes(std::span<const Note> notes) {
  std::vector<store::Command> commands;
  for (const Note& note : notes)
    commands.push_back(
        {"SET", store::note_key(note.name), note.bytes, "EX", std::to_string(note_lifetime_ / 1s)});
  attempt([&] { connection_.run(commands); });
}

std::optional<std::string> StoreExchange::get_note(const std::string& name) {
  std::optional<std::string> bytes;
  attempt([&] { bytes = connection_.run(store::Command{"GET", store::note_key(name)}).text.value_or(""); });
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
