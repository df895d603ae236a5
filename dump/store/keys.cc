#include "dump/store/keys.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "dump/format/names.h"
#include "dump/store/shorten.h"

namespace hangtrace::store {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kPrefix = "hangtrace:";
constexpr Duration kDumpLifetime = 24h;
// Per pipeline, which bounds the memory that the server and the reader hold for it.
constexpr size_t kStatesAtOnce = 512;
constexpr size_t kDetailsAtOnce = 8;

std::string dumps_key(uint64_t home, Want want) {
  return fmt::format("{}{:016x}:{}", kPrefix, home, want == Want::State ? "state" : "detail");
}

Command expire(std::string key, Duration lifetime) {
  return {"EXPIRE", std::move(key), std::to_string(lifetime / 1s)};
}

void add_home(std::string_view text, std::vector<uint64_t>& homes) {
  uint64_t home = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), home, 16).ec == std::errc())
    homes.push_back(home);
}

std::vector<uint64_t> distinct(std::vector<uint64_t> homes) {
  std::ranges::sort(homes);
  homes.erase(std::ranges::unique(homes).begin(), homes.end());
  return homes;
}

}  // namespace

std::string links_key(uint64_t communicator) { return fmt::format("{}{:016x}:homes", kPrefix, communicator); }

std::string note_key(std::string_view name) {
  std::string key = std::string(kPrefix).append(name);
  std::ranges::replace(key, '.', ':');
  return key;
}

std::vector<Command> remove_dump(const DumpKey& key) {
  return {{"HDEL", dumps_key(key.home, Want::State), key.name},
          {"HDEL", dumps_key(key.home, Want::Detail), key.name}};
}

std::vector<Command> put_dump(const Dump& dump) {
  const Snapshot& author = dump.author();
  const std::string name = file_name(author);
  const std::string states = dumps_key(author.home, Want::State);
  const std::string details = dumps_key(author.home, Want::Detail);
  const Duration lifetime = std::max(kDumpLifetime, 4 * author.timeout);
  if (std::ranges::none_of(dump.snapshots,
                           [](const Snapshot& snapshot) { return snapshot.detail != nullptr; }))
    return {{"HSET", states, name, encode(dump)}, expire(states, lifetime), {"HDEL", details, name}};
  Dump part = dump;
  std::ranges::transform(dump.snapshots, part.snapshots.begin(), shortened);
  std::string whole = encode(part);
  for (Snapshot& snapshot : part.snapshots) snapshot.detail.reset();
  // Whoever sees the state may ask for the detail at once.
  std::vector<Command> commands{{"HSET", details, name},
                                expire(details, lifetime),
                                {"HSET", states, name, encode(part)},
                                expire(states, lifetime)};
  // An initializer list would copy it.
  commands.front().push_back(std::move(whole));
  return commands;
}

std::vector<Command> link(uint64_t home, std::span<const uint64_t> communicators, Duration lifetime) {
  std::vector<Command> commands;
  for (const uint64_t communicator : communicators) {
    if (communicator == home) continue;
    commands.push_back({"SADD", links_key(communicator), fmt::format("{:016x}", home)});
    commands.push_back(expire(links_key(communicator), lifetime));
  }
  return commands;
}

std::vector<uint64_t> all_homes(Connection& connection) {
  std::vector<uint64_t> homes;
  for (std::optional<std::string> cursor; cursor != "0";) {
    const Reply reply = connection.run(
        Command{"SCAN", cursor.value_or("0"), "MATCH", fmt::format("{}*:state", kPrefix), "COUNT", "4096"});
    cursor = reply.elements.size() == 2 ? reply.elements[0].text : std::nullopt;
    if (!cursor) throw Error("it does not answer as Redis does");
    for (const Reply& key : reply.elements[1].elements) {
      if (key.text && key.text->starts_with(kPrefix)) add_home(key.text->substr(kPrefix.size()), homes);
    }
  }
  return distinct(std::move(homes));
}

std::vector<uint64_t> linked_homes(Connection& connection, std::span<const uint64_t> known,
                                   std::span<const uint64_t> communicators) {
  std::vector<Command> commands;
  for (const uint64_t communicator : communicators) commands.push_back({"SMEMBERS", links_key(communicator)});
  std::vector<uint64_t> homes(known.begin(), known.end());
  homes.insert(homes.end(), communicators.begin(), communicators.end());
  for (const Reply& reply : connection.run(commands)) {
    for (const Reply& home : reply.elements) add_home(home.text.value_or(""), homes);
  }
  return distinct(std::move(homes));
}

std::vector<DumpKey> list(Connection& connection, std::span<const uint64_t> homes) {
  std::vector<Command> commands;
  for (const uint64_t home : homes) commands.push_back({"HKEYS", dumps_key(home, Want::State)});
  std::vector<Reply> replies = connection.run(commands);
  std::vector<DumpKey> keys;
  for (size_t i = 0; i < homes.size(); ++i) {
    for (Reply& name : replies[i].elements) keys.push_back({homes[i], std::move(name.text).value_or("")});
  }
  return keys;
}

void fetch(Connection& connection, std::span<const DumpKey> keys, Want want,
           const std::function<void(size_t, std::string_view)>& take) {
  const size_t at_once = want == Want::State ? kStatesAtOnce : kDetailsAtOnce;
  for (size_t first = 0; first < keys.size(); first += at_once) {
    std::vector<Command> commands;
    for (const DumpKey& key : keys.subspan(first, std::min(at_once, keys.size() - first)))
      commands.push_back({"HGET", dumps_key(key.home, want), key.name});
    size_t index = first;
    for (const Reply& reply : connection.run(commands)) {
      if (reply.text) take(index, *reply.text);
      ++index;
    }
  }
}

}  // namespace hangtrace::store
