#include "tests/protocol/memory_exchange.h"

#include "dump/exchange/folder_exchange.h"

namespace hangtrace::simulation {

using namespace std::chrono_literals;

bool Server::answers(int node) {
  if (!scenario_.stormy.has(now_ - start_)) return true;
  if (scenario_.weather == Weather::Outage && scenario_.loses_data && !std::exchange(has_lost_data_, true))
    shared_.clear();
  return scenario_.weather != Weather::Outage &&
         (scenario_.weather != Weather::CutOff || node != scenario_.cut_node);
}

Duration Server::time_for(const Errands& errands) const {
  const auto writes = static_cast<int64_t>(errands.notes.size() + errands.salvage.size()) +
                      (errands.heartbeat ? 1 : 0) + (errands.saved ? 1 : 0) + (errands.kept ? 1 : 0);
  const int64_t others = (errands.notice.empty() ? 0 : 1) + (errands.alarm.empty() ? 0 : 1) +
                         (errands.search ? 1 : 0) + (errands.ask.empty() ? 0 : 1) +
                         (errands.replaced.empty() ? 0 : 1);
  const Duration call = scenario_.weather == Weather::SlowCalls ? scenario_.timeout / 60 : 2ms;
  const Duration read =
      scenario_.weather == Weather::SlowReads ? scenario_.timeout * 55 / 100 / (scenario_.nodes - 1) : call;
  return (2 * writes + others) * call + static_cast<int64_t>(errands.dumps.size()) * read + 1ms;
}

Time Server::cached_until() const { return scenario_.weather == Weather::Cached ? now_ + 60s : kLongAgo; }

void Server::write(int node, const std::string& name, std::optional<File> file) {
  contents_.erase({node, name});
  std::vector<std::string>& listing = listings_[node].value;
  std::erase(listing, name);
  if (file) {
    listing.push_back(name);
    files(node)[name] = std::move(*file);
  } else {
    files(node).erase(name);
  }
}

std::optional<Server::File> Server::read(int node, const std::string& name) {
  Cached<std::optional<File>>& cached = contents_[{node, name}];
  if (now_ >= cached.until) {
    const auto found = files(node).find(name);
    cached = {found != files(node).end() ? std::optional(found->second) : std::nullopt, cached_until()};
  }
  return cached.value;
}

std::vector<std::string> Server::names(int node) {
  Cached<std::vector<std::string>>& cached = listings_[node];
  if (now_ >= cached.until) {
    cached = {{}, cached_until()};
    for (const auto& [name, file] : files(node)) cached.value.push_back(name);
  }
  return cached.value;
}

bool MemoryExchange::works() {
  if (server_.answers(node_)) return true;
  count_failure();
  return false;
}

bool MemoryExchange::put(const Dump& dump) {
  if (!works()) return false;
  server_.write(node_, file_name(dump.author()), Server::File{std::make_shared<Dump>(dump)});
  return true;
}

void MemoryExchange::remove(const std::string& name) {
  if (works()) server_.write(node_, name, std::nullopt);
}

void MemoryExchange::link(uint64_t home, std::span<const uint64_t> communicators) {
  for (const uint64_t communicator : communicators) {
    if (works()) server_.write(node_, link_name(communicator, home), Server::File());
  }
}

std::optional<std::vector<std::string>> MemoryExchange::list(std::span<const uint64_t> homes,
                                                             std::span<const uint64_t> communicators) {
  if (!works()) return std::nullopt;
  return dumps_among(server_.names(node_), homes, communicators);
}

void MemoryExchange::get(std::span<const std::string> names, Want /*want*/, const Take& take) {
  for (size_t i = 0; i < names.size() && works(); ++i) {
    if (const auto file = server_.read(node_, names[i])) take(i, *file->dump);
  }
}

void MemoryExchange::put_notes(std::span<const Note> notes) {
  for (const Note& note : notes) {
    if (works()) server_.write(node_, note.name, Server::File{.bytes = note.bytes});
  }
}

std::optional<std::string> MemoryExchange::get_note(const std::string& name) {
  if (!works()) return std::nullopt;
  return server_.read(node_, name).value_or(Server::File()).bytes;
}

bool MemoryExchange::claim(const std::string& name) {
  return !works() || server_.files(node_).try_emplace(name).second;
}

}  // namespace hangtrace::simulation
