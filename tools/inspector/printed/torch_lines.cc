#include "tools/inspector/printed/torch_lines.h"

#include <ranges>

namespace hangtrace::printed {
namespace {

using Kind = TorchEvent::Kind;

constexpr size_t kMaxEvents = size_t{1} << 19;
constexpr size_t kMaxFrames = 64;
constexpr size_t kMaxSites = 1024;
constexpr size_t kEventsBeforeAStack = 64;
constexpr size_t kReach = 400;  // of a message, on each side of its key words

struct OpType {
  std::string_view name;
  Call call;
  std::string_view count;  // the number that all ranks must agree on
};

constexpr OpType kOpTypes[] = {
    {"ALLREDUCE", Call::AllReduce, "NumelIn="},
    {"BROADCAST", Call::Broadcast, "NumelOut="},
    {"REDUCE", Call::Reduce, "NumelIn="},
    {"ALLGATHER", Call::AllGather, "NumelIn="},
    {"_ALLGATHER_BASE", Call::AllGather, "NumelIn="},
    {"REDUCE_SCATTER", Call::ReduceScatter, "NumelOut="},
    {"_REDUCE_SCATTER_BASE", Call::ReduceScatter, "NumelOut="},
    {"ALLTOALL", Call::AlltoAll},
    {"ALLTOALL_BASE", Call::AlltoAll},
    {"GATHER", Call::Gather},
    {"SCATTER", Call::Scatter},
    {"SEND", Call::Send},
    {"RECV", Call::Recv},
};

// By ncclResult_t, from 1.
constexpr std::string_view kErrors[] = {"unhandled cuda error", "unhandled system error",
                                        "internal error",       "invalid argument",
                                        "invalid usage",        "remote process exited"};

// As in "E1229 02:10:36". PyTorch does not pad the month.
Moment moment_in(std::string_view head) {
  const size_t end = head.rfind(':');
  for (size_t colon = end; colon != std::string_view::npos && colon >= 10;
       colon = head.rfind(':', colon - 1)) {
    if (head[colon - 3] != ':' || head[colon - 6] != ' ') continue;
    const size_t level = head.find_last_not_of("0123456789", colon - 7);
    if (level == std::string_view::npos || colon - level > 11 || !has("IWEF", head.substr(level, 1)))
      continue;
    const int64_t date = number(head.substr(level + 1)).value_or(0);
    return Moment::at(0, date / 100, date % 100, head.substr(colon - 5));
  }
  return {};
}

// "[PG 0 Rank 1]" in 2.3, "[PG 0 (default_pg) Rank 1]" in 2.4, and then "[PG ID 0 PG GUID 0(default_pg) Rank
// 1]". An id is only a count of the groups that the rank has made, and 2.3's line looks like 2.4's for a
// group with no description.
void read_group(std::string_view text, TorchEvent& event) {
  const std::string_view guid = after(text.substr(0, kMaxName), "PG GUID ");
  const std::string_view name = up_to(guid.empty() ? text : guid, " (");
  const std::string_view description = up_to(after(text.substr(0, text.find(" Rank ")), "("), ")");
  event.is_default = description == "default_pg" || (description.empty() && name == "0");
  event.place = rank_in(after(text, " Rank "));
  if (event.is_default || !guid.empty() || !description.empty()) event.group = event.is_default ? "0" : name;
  if (description != "undefined") event.description = description;
}

// From what stands before the key words. "[rank1]:" is the global rank, and "Rank 1" the place in the group.
TorchEvent event_after(std::string_view head, Kind kind) {
  TorchEvent event{kind};
  const std::string_view prefixed = after_last(head, "[rank");
  const std::string_view message = after(prefixed.substr(0, 40), "]:");
  if ((message.size() > 1 && message[0] == '[' && has("IWEF", message.substr(1, 1))) ||
      message.starts_with(" torch.dist"))
    event.rank = rank_in(prefixed);
  event.moment = moment_in(head);
  event.place = rank_in(after_last(head, "[Rank "));
  if (const std::string_view group = after_last(head, "[PG "); !group.empty()) read_group(group, event);
  if (event.rank < 0 && event.is_default) event.rank = event.place;
  event.echo = has(head, "exception: ") || has(head, "what():") || has(head, "Error: ");
  return event;
}

void read_work(std::string_view work, TorchEvent& event) {
  event.position = count_in(after(work, "SeqNum="));
  const OpType* type = std::ranges::find(kOpTypes, up_to(after(work, "OpType="), ",)"), &OpType::name);
  if (type == std::end(kOpTypes)) return;
  event.arguments = {.call = type->call, .type = kUnrecorded, .reduction = kUnrecorded};
  if (traits(type->call).rooted || has_peer(traits(type->call).flow)) event.arguments.peer = kUnrecordedRoot;
  if (type->count.empty() || !has(work, type->count)) return;
  event.arguments.count = count_in(after(work, type->count));
  event.arguments.type = kElements;
}

// A line that was cut short may have lost digits, so each number is taken only with the words after it.
std::optional<TorchEvent> read_timeout(std::string_view head, std::string_view rest) {
  if (!has(rest, " milliseconds")) return std::nullopt;
  TorchEvent event = event_after(head, Kind::Timeout);
  read_work(rest, event);
  event.waited = std::chrono::milliseconds(count_in(after(rest, "ran for ")));
  return event;
}

std::optional<TorchEvent> read_error(std::string_view head, std::string_view rest) {
  const auto* error = std::ranges::find_if(kErrors, [&](std::string_view words) { return has(rest, words); });
  if (error == std::end(kErrors)) return std::nullopt;
  TorchEvent event = event_after(head, Kind::Error);
  event.error = static_cast<uint8_t>(error - kErrors + 1);
  read_work(after_last(head, "WorkNCCL("), event);
  return event;
}

std::optional<TorchEvent> read_status(std::string_view head, std::string_view rest) {
  TorchEvent event = event_after(head, Kind::Status);
  for (const char* key : {"sequence id: ", "watchdog at work: ", "Timeout at NCCL work: "})
    event.position = std::max(event.position, count_in(after_last(head, key)));
  const std::string_view completed = after(after(rest, "last completed "), "work: ");
  if ((event.position == 0 && !has(head, "Received a ")) || completed.empty()) return std::nullopt;
  event.enqueued = count_in(after(rest, "work: "));
  event.completed = count_in(completed);
  // The form of 2.6 has nothing after its last number, but there the failed work tells the same.
  return event.position != 0 || has(completed, ".") ? std::optional(event) : std::nullopt;
}

constexpr std::pair<std::string_view, std::optional<TorchEvent> (*)(std::string_view, std::string_view)>
    kMessages[] = {
        {"Watchdog caught collective operation timeout: ", read_timeout},
        {"NCCL error", read_error},
        {"ast enqueued ", read_status},
};

}  // namespace

void TorchLines::add(TorchEvent event) {
  uint64_t key = combine(hash_bytes(event.group.data(), event.group.size()),
                         uint64_t{event.echo} << 8 | static_cast<uint8_t>(event.kind));
  for (const int64_t part : {event.rank, event.place, event.moment.second,
                             static_cast<int>(event.moment.month * 32 + event.moment.day)})
    key = combine(key, static_cast<uint64_t>(part));
  for (const uint64_t part : {event.position, event.enqueued, event.completed, event.arguments.count,
                              uint64_t{event.pid}, static_cast<uint64_t>(event.waited.count())})
    key = combine(key, part);
  if (seen_.size() == kMaxEvents) seen_.clear();
  if (!seen_.insert(key).second) return;
  if (events_.size() == kMaxEvents) events_.pop_front();
  events_.push_back(std::move(event));
}

// As in "#0 all_reduce from /path/distributed_c10d.py:2935". Returns whether the line was one.
bool TorchLines::read_frame(std::string_view line) {
  const std::string_view function = after(line, "#" + std::to_string(stack_.python.size()) + " ");
  const std::string_view place = after(function, " from ").substr(0, kReach);
  if (const size_t colon = place.find(".py:"); colon != std::string_view::npos || place.starts_with('<')) {
    const size_t end = place.find(':', colon != std::string_view::npos ? colon : 0);
    stack_.python.push_back({.function = std::string(up_to(function, " ")),
                             .file = std::string(place.substr(0, end)),
                             .line = static_cast<uint32_t>(count_in(place.substr(end + 1)))});
    if (stack_.python.size() < kMaxFrames) return true;
  }
  if (sites_.size() == kMaxSites) sites_.clear();
  std::shared_ptr<const Stack>& site = sites_[key_of(stack_)];
  if (!site) site = std::make_shared<const Stack>(stack_);
  for (TorchEvent& event : events_ | std::views::reverse | std::views::take(kEventsBeforeAStack)) {
    if (event.rank != stack_owner_ || event.kind != Kind::Status) continue;
    event.site = site;
    break;
  }
  stack_ = {};
  stack_owner_.reset();
  return false;
}

// The tables of several nodes may be mixed, so an entry counts only if its lines follow each other.
void TorchLines::read_table(std::string_view line) {
  constexpr std::string_view kLines[] = {"time      : ", "host      : ", "rank      : ", "exitcode  : "};
  const auto* key = std::ranges::find_if(kLines, [&](std::string_view words) { return has(line, words); });
  if (key == std::end(kLines)) return;
  const std::string_view value = after(line, *key);
  const auto index = static_cast<int>(key - kLines);
  entry_lines_ = index == entry_lines_ ? index + 1 : 0;
  if (index == 0) entry_ = {.kind = Kind::Exit, .moment = Moment::of(value)};
  if (index == 1) entry_.host = up_to(value, " ");
  if (index == 2) entry_.rank = has(value, " (local_rank") ? rank_in(value) : -1;
  if (entry_lines_ != std::ssize(kLines)) return;
  entry_lines_ = 0;
  entry_.pid = static_cast<uint32_t>(count_in(after(value, "(pid: ")));
  entry_.signal = value.starts_with('-') ? static_cast<uint8_t>(count_in(value.substr(1))) : 0;
  if (entry_.rank >= 0 && entry_.pid != 0) add(entry_);
}

void TorchLines::read(std::string_view line) {
  if ((stack_owner_ && read_frame(line)) || !may_want(line)) return;
  for (const auto& [words, read_message] : kMessages) {
    const size_t at = search_from(line, words);
    if (at == std::string_view::npos) continue;
    const size_t from = at - std::min(at, kReach);
    std::optional<TorchEvent> event = read_message(line.substr(from, at - from), line.substr(at, kReach));
    if (event && (event->rank >= 0 || event->place >= 0)) add(std::move(*event));
    return;
  }
  if (has(line, "Stack trace of the failed collective: "))
    stack_owner_ = event_after(line.substr(0, kReach), Kind::Status).rank;
  if (has(line, "failed (exitcode: "))
    add({.kind = Kind::Failure, .moment = moment_in(line.substr(0, kReach))});
  read_table(line);
}

std::deque<TorchEvent> TorchLines::finish() && {
  if (stack_owner_) read_frame("");
  return std::move(events_);
}

}  // namespace hangtrace::printed
