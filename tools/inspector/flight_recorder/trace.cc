#include "tools/inspector/flight_recorder/trace.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <unordered_map>

#include "dump/format/codec.h"
#include "tools/inspector/flight_recorder/json_reader.h"
#include "tools/inspector/flight_recorder/names.h"
#include "tools/inspector/flight_recorder/pickle_reader.h"

namespace hangtrace::flight_recorder {
namespace {

using Kind = Value::Kind;

// Sums and differences of counts, positions and times below this do not overflow.
constexpr int64_t kMaxNumber = int64_t{1} << 62;
// These bound what is copied out of values that a pickle uses many times.
constexpr size_t kMaxEntries = size_t{1} << 18;
constexpr size_t kMaxFrames = 256;
constexpr size_t kMaxText = 1024;
constexpr size_t kMaxDescription = 128;

[[noreturn]] void corrupt(std::string_view key) {
  throw FormatError(fmt::format("corrupt: a Flight Recorder dump with a bad or no {}", key));
}

void limit(size_t count, size_t most, const char* what) {
  if (count > most) throw FormatError(fmt::format("more than the limit of {} {}", most, what));
}

// Takes the separators before the number too.
std::optional<int64_t> take_number(std::string_view& text, std::string_view separators = "") {
  text.remove_prefix(std::min(text.find_first_not_of(separators), text.size()));
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc()) return std::nullopt;
  text.remove_prefix(static_cast<size_t>(end - text.data()));
  return number;
}

// The JSON form has some numbers as text.
std::optional<int64_t> number_in(const Value& value) {
  std::string_view text = value.text;
  return value.kind == Kind::Integer ? value.integer : take_number(text);
}

int64_t natural(const Value& map, std::string_view key, std::optional<int64_t> otherwise = {}) {
  const Value& value = map[key];
  const std::optional<int64_t> number = value.kind == Kind::None ? otherwise : number_in(value);
  if (!number || *number < 0 || *number >= kMaxNumber) corrupt(key);
  return *number;
}

std::string_view text_in(const Value& map, std::string_view key) {
  const Value& value = map[key];
  if (value.kind != Kind::Text) corrupt(key);
  return value.text;
}

uint64_t hash_text(std::string_view text) { return hash_bytes(text.data(), text.size()); }

uint32_t nccl_version(std::string_view text) {
  uint32_t version = 0;
  for (int part = 0; part < 3; ++part) {
    const int64_t number = take_number(text, ".").value_or(-1);
    if (number < 0 || number > 99) return 0;
    version = version * 100 + static_cast<uint32_t>(number);
  }
  return version;
}

// The type and the total count of some tensors; no type if they have several.
void read_size(const Value& sizes, const Value& types, Arguments& arguments) {
  if (types.items.empty() || sizes.items.size() != types.items.size()) return;
  int64_t total = 0;
  for (size_t i = 0; i < sizes.items.size(); ++i) {
    if (types.items[i]->text != types.items[0]->text) return;
    int64_t count = 1;
    for (const Value* extent : sizes.items[i]->items) {
      if (extent->kind != Kind::Integer || extent->integer < 0 ||
          __builtin_mul_overflow(count, extent->integer, &count) || count >= kMaxNumber) {
        corrupt("tensor size");
      }
    }
    if ((total += count) >= kMaxNumber) corrupt("tensor size");
  }
  arguments.type = type_named(types.items[0]->text);
  if (arguments.type != kUnrecorded) arguments.count = static_cast<uint64_t>(total);
}

// `title` is such as "all_reduce", "send 0->1" or "recv 1<-0", where the peer comes last.
Arguments read_arguments(const Value& entry, std::string_view title) {
  const CallName& name = call_named(title.substr(0, title.find(' ')));
  Arguments arguments{.call = name.call, .type = kUnrecorded};
  const CallTraits& call = traits(name.call);
  if (call.reduces) arguments.reduction = kUnrecorded;
  if (call.rooted) arguments.peer = kUnrecordedRoot;
  if (has_peer(call.flow)) {
    std::string_view peer = title.substr(title.find_last_of("->") + 1);
    const int64_t place = take_number(peer).value_or(-1);
    if (place < 0 || place >= kMaxRanks) corrupt("peer");
    arguments.peer = static_cast<int32_t>(place);
  }
  if (name.sized == Sized::ByInputs) read_size(entry["input_sizes"], entry["input_dtypes"], arguments);
  if (name.sized == Sized::ByOutputs) read_size(entry["output_sizes"], entry["output_dtypes"], arguments);
  return arguments;
}

void read_progress(const Value& value, Entry& entry) {
  const std::string_view state = text_in(value, "state");
  if (state != "scheduled" && state != "started" && state != "completed") corrupt("state");
  entry.state = state == "completed" ? State::Completed
                : state == "started" ? State::Started
                                     : State::Scheduled;
  entry.retired = natural(value, "retired", 0) != 0;
  entry.created = Duration(natural(value, "time_created_ns"));
  const Duration started(natural(value, "time_discovered_started_ns", 0));
  const Duration completed(natural(value, "time_discovered_completed_ns", 0));
  entry.seen = std::max(started, completed);
  entry.timed = entry.state == State::Started || started != Duration{};
  const int64_t timeout = natural(value, "timeout_ms", 0);
  entry.timed_out = timeout != 0 && (completed - entry.created) / std::chrono::milliseconds(1) >= timeout;
  constexpr double kLongest = 1e12;
  if (const double milliseconds = value["duration_ms"].real; milliseconds > 0 && milliseconds < kLongest)
    entry.gpu_time = Duration(static_cast<int64_t>(milliseconds * 1e6));
}

class Reader {
 public:
  Trace read(const Value& root) && {
    const Value& config = root["pg_config"];
    std::string_view version = root["version"].text;
    const std::optional<int64_t> major = take_number(version);
    if (!major || config.kind != Kind::Map) throw FormatError("not a Flight Recorder dump");
    if (*major != 2) {
      throw FormatError(fmt::format("a Flight Recorder dump of version {}; only version 2 is read", *major));
    }
    const Value& library = root["comm_lib_version"];
    trace_.nccl_version = nccl_version((library.kind == Kind::Text ? library : root["nccl_version"]).text);
    limit(config.items.size() / 2, kMaxGroups, "process groups");
    for (size_t i = 0; i < config.items.size(); i += 2)
      read_group(config.items[i]->text, *config.items[i + 1]);
    read_statuses(root["pg_status"]);
    const Value& entries = root["entries"];
    if (entries.kind != Kind::List && entries.kind != Kind::None) corrupt("entries");
    limit(entries.items.size(), kMaxEntries, "entries");
    trace_.entries.reserve(entries.items.size());
    for (const Value* entry : entries.items) read_entry(*entry);
    for (const auto& [id, status] : statuses_) trace_.evicted.push_back(status);
    return std::move(trace_);
  }

 private:
  void spend(size_t bytes) { limit(copied_ += bytes, kMaxFileSize, "bytes of ranks and call sites"); }

  uint32_t group_named(std::string_view name, bool gloo) {
    const auto [known, added] = groups_.try_emplace({name, gloo}, trace_.groups.size());
    if (!added) return known->second;
    limit(name.size(), kMaxText, "bytes in a group's name");
    limit(groups_.size(), kMaxGroups, "process groups");
    Group group{std::string(name), gloo};
    if (const auto listed = groups_.find({name, false}); gloo && listed != groups_.end())
      group.ranks = trace_.groups[listed->second].ranks;
    trace_.groups.push_back(std::move(group));
    return known->second;
  }

  // The ranks are a text such as "[0, 1]".
  void read_group(std::string_view name, const Value& config) {
    std::string_view text = text_in(config, "ranks");
    spend(text.size());
    Group& group = trace_.groups[group_named(name, false)];
    const std::string_view description = config["desc"].text.substr(0, kMaxDescription);
    group.is_default = description == "default_pg";
    if (!group.is_default && description != "undefined") group.description = description;
    const uint64_t key = hash_text(text);
    std::vector<int32_t> ranks;
    while (const std::optional<int64_t> rank = take_number(text, "[, ")) {
      if (*rank < 0 || *rank >= kMaxRanks) corrupt("ranks");
      ranks.push_back(static_cast<int32_t>(*rank));
    }
    std::vector<int32_t> sorted = ranks;
    if (!std::ranges::is_sorted(sorted)) std::ranges::sort(sorted);
    if (text != "]" || std::ranges::adjacent_find(sorted) != sorted.end()) corrupt("ranks");
    if (!ranks.empty()) group.ranks = {key, std::make_shared<const std::vector<int32_t>>(std::move(ranks))};
  }

  void read_statuses(const Value& all) {
    trace_.has_status = all.kind == Kind::Map;
    limit(all.items.size() / 2, kMaxGroups, "process groups");
    for (size_t i = 0; trace_.has_status && i < all.items.size(); i += 2) {
      const auto id = number_in(*all.items[i]);
      const auto enqueued = number_in((*all.items[i + 1])["last_enqueued_collective"]);
      const auto completed = number_in((*all.items[i + 1])["last_completed_collective"]);
      if (!id || !enqueued || !completed) corrupt("pg_status");
      statuses_[*id] = {*enqueued, *completed};
    }
  }

  uint32_t read_site(const Value& frames) {
    if (frames.kind != Kind::List || frames.items.empty()) return 0;
    const auto each_frame = [&](auto visit) {
      for (size_t i = 0; i < std::min(frames.items.size(), kMaxFrames); ++i) {
        const Value& frame = *frames.items[i];
        visit(frame["name"].text.substr(0, kMaxText), frame["filename"].text.substr(0, kMaxText),
              static_cast<uint32_t>(frame["line"].integer));
      }
    };
    uint64_t key = 0;
    each_frame([&](std::string_view function, std::string_view file, uint32_t line) {
      key = combine(combine(combine(key, hash_text(function)), hash_text(file)), line);
    });
    const auto [known, added] = sites_.try_emplace(key, trace_.sites.size() + 1);
    if (!added) return known->second;
    Stack stack;
    each_frame([&](std::string_view function, std::string_view file, uint32_t line) {
      spend(sizeof(Frame) + function.size() + file.size());
      // With TORCH_FR_CPP_STACK, native frames are in the same list.
      const bool python = file.ends_with(".py") || file.starts_with('<');
      (python ? stack.python : stack.native)
          .push_back({.function = std::string(function), .file = std::string(file), .line = line});
    });
    trace_.sites.push_back({key, std::make_shared<const Stack>(std::move(stack))});
    return known->second;
  }

  void read_entry(const Value& value) {
    const std::string_view title = text_in(value, "profiling_name");
    const Value& names = value["process_group"];
    if (names.items.size() != 2 || names.items[0]->kind != Kind::Text) corrupt("process_group");
    Entry entry{.record = static_cast<uint64_t>(natural(value, "record_id")),
                .collectives = static_cast<uint64_t>(natural(value, "collective_seq_id")),
                .transfers = static_cast<uint64_t>(natural(value, "p2p_seq_id")),
                .arguments = read_arguments(value, title.substr(title.find(':') + 1)),
                .group = group_named(names.items[0]->text, title.starts_with("gloo:")),
                .site = read_site(value["frames"])};
    entry.closes = title.ends_with("coalesced") && value["input_sizes"].items.empty();
    entry.p2p =
        has_peer(traits(entry.arguments.call).flow) || (entry.closes && natural(value, "is_p2p", 0) != 0);
    read_progress(value, entry);
    if (!trace_.entries.empty() && entry.record <= trace_.entries.back().record) corrupt("record_id");

    Group& group = trace_.groups[entry.group];
    group.is_default = group.is_default || names.items[1]->text == "default_pg";
    if (const auto status = statuses_.extract(natural(value, "pg_id"))) group.status = status.mapped();
    trace_.entries.push_back(entry);
  }

  Trace trace_;
  std::map<std::pair<std::string_view, bool>, uint32_t> groups_;
  std::map<int64_t, Status> statuses_;  // those that no entry has claimed
  std::unordered_map<uint64_t, uint32_t> sites_;
  size_t copied_ = 0;
};

}  // namespace

bool is_trace(std::string_view start) noexcept {
  if (is_pickle(start)) return true;
  const size_t first = start.find_first_not_of(" \t\r\n");
  const size_t quote = start.find('"');
  if (quote == std::string_view::npos || start[first] != '{') return false;
  // The first key decides, because a log of JSON lines may quote anything.
  const std::string_view key = start.substr(quote + 1, start.find('"', quote + 1) - quote - 1);
  if (key == "version") return start.find("\"pg_config\"") != std::string_view::npos;
  if (start.find("\"communicators_count\"") != std::string_view::npos) return false;  // from ncclras
  return key == "comm_lib_version" || key == "entries" || key.starts_with("pg_") ||
         key == "nccl_comm_state" || key == "nccl_version";
}

void check_size(uint64_t size) {
  if (size > kMaxFileSize)
    throw FormatError(fmt::format("larger than the limit of {} MiB", kMaxFileSize >> 20));
}

Trace parse_trace(std::string_view bytes) {
  check_size(bytes.size());
  Document document;
  return Reader().read(is_pickle(bytes) ? read_pickle(bytes, document) : read_json(bytes, document));
}

}  // namespace hangtrace::flight_recorder
