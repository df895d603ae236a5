#include "dump/report/words.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <ctime>
#include <utility>

namespace hangtrace {
namespace {

// The length of the character that `text` starts with, or 0 if it is a control or not UTF-8.
size_t character_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const size_t length = lead >= 0xf8 ? 0 : lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 0;
  if (length == 0 || length > text.size()) return 0;
  uint32_t code = lead & (0xffU >> (length + 1));
  for (size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3f);
  }
  constexpr uint32_t kLeast[] = {0, 0, 0xa0, 0x800, 0x10000};
  const bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return code < kLeast[length] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000) || reorders ? 0
                                                                                                   : length;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = character_length(text);
    result += length != 0 ? text.substr(0, length) : "?";
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string duration_text(Duration duration) {
  const int64_t tenths = duration / std::chrono::milliseconds(100);
  if (duration > Duration{} && duration < std::chrono::milliseconds(1))
    return fmt::format("{} us", duration / std::chrono::microseconds(1));
  if (tenths < 10) return fmt::format("{} ms", duration / std::chrono::milliseconds(1));
  if (tenths < 100) return fmt::format("{}.{} s", tenths / 10, tenths % 10);
  if (tenths < 6000) return fmt::format("{} s", tenths / 10);
  return fmt::format("{} min", tenths / 600);
}

std::string utc_text(Duration since_1970, const char* format) {
  const std::time_t time = since_1970 / std::chrono::seconds(1);
  std::tm parts{};
  char text[64];
  return {text, std::strftime(text, sizeof text, format, gmtime_r(&time, &parts))};
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string ranges_text(std::span<const GlobalRank> ranks) {
  constexpr size_t kMaxRuns = 8;
  const auto number = [&](size_t i) { return static_cast<int64_t>(ranks[i]); };
  std::string text;
  for (size_t begin = 0, runs = 0; begin < ranks.size(); ++runs) {
    if (runs == kMaxRuns) return text + fmt::format(" and {} more", ranks.size() - begin);
    size_t last = begin;
    while (last + 1 < ranks.size() && number(last + 1) <= number(last) + 1) ++last;
    text += fmt::format("{}{}", runs == 0 ? "" : ", ", number(begin));
    if (number(last) != number(begin)) text += fmt::format("-{}", number(last));
    begin = last + 1;
  }
  return text;
}

std::string ranks_text(std::span<const GlobalRank> ranks) {
  return (ranks.size() == 1 ? "rank " : "ranks ") + ranges_text(ranks);
}

std::string result_name(uint8_t result) {
  constexpr std::array kNames{"ncclSuccess",       "ncclUnhandledCudaError", "ncclSystemError",
                              "ncclInternalError", "ncclInvalidArgument",    "ncclInvalidUsage",
                              "ncclRemoteError",   "ncclInProgress",         "ncclTimeout"};
  constexpr std::array kOfPlugins{"C_SUCCESS", "C_WARNING", "C_FAILED", "C_ERROR", "C_INTERNAL_ERROR"};
  if (const size_t status = result - size_t{kPluginResults}; status < kOfPlugins.size())
    return kOfPlugins[status];
  return result < kNames.size() ? kNames[result] : fmt::format("NCCL error {}", result);
}

std::string nccl_version_text(uint32_t version) {
  if (version == 0) return "unknown";
  const uint32_t scale = version < 10000 ? 1000 : 10000;
  return fmt::format("{}.{}.{}", version / scale, version % scale / 100, version % 100);
}

std::string cuda_version_text(uint32_t version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

std::string short_id(uint64_t id) { return fmt::format("{:04x}", id >> 48); }

std::string full_id(uint64_t id) { return fmt::format("{:016x}", id); }

double seconds(Duration duration) {
  return static_cast<double>(duration / std::chrono::milliseconds(1)) / 1000;
}

double exact_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

const Membership& membership_of(const RankOperation& at) {
  return at.rank.snapshot->membership_of(at.operation);
}

std::string operation_name(const Operation& operation) {
  const CallTraits& call = traits(operation.arguments.call);
  if (call.flow == Flow::Outside) return fmt::format("the {} call", call.name);
  std::string text(call.name);
  if (operation.position != 0 && !on_host(call.flow)) text += fmt::format(" #{}", operation.position);
  if (has_peer(call.flow) && operation.arguments.peer != kUnrecordedRoot) {
    text += fmt::format(" {} peer {}", call.flow == Flow::Send ? "to" : "from", operation.arguments.peer);
  }
  return text;
}

std::string arguments_text(const Arguments& arguments) {
  const CallTraits& call = traits(arguments.call);
  if (call.flow > Flow::Recv || arguments.call == Call::Unknown) return {};
  if (arguments.type == kUnrecorded) return {};
  std::string text = arguments.type == kElements
                         ? counted(arguments.count, "element")
                         : fmt::format("{} x {}", arguments.count, type_name(arguments.type));
  if (call.reduces && arguments.reduction != kUnrecorded) text += ", " + reduction_name(arguments.reduction);
  if (call.rooted && arguments.peer != kUnrecordedRoot) text += fmt::format(", root {}", arguments.peer);
  return text;
}

bool is_connecting(const Snapshot& snapshot, const Operation& operation) {
  return operation.host == HostState::Entered && operation.gpu != GpuState::Queued &&
         std::ranges::any_of(snapshot.pending, [&](const Operation& part) {
           return part.launch == operation.launch && part.position == 1 &&
                  snapshot.channels[part.channel].flow <= Flow::Recv;
         });
}

std::string signal_name(uint32_t signal) {
  static constexpr std::pair<uint32_t, const char*> kNames[] = {
      {SIGHUP, "SIGHUP"},   {SIGINT, "SIGINT"},   {SIGQUIT, "SIGQUIT"}, {SIGILL, "SIGILL"},
      {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},   {SIGKILL, "SIGKILL"},
      {SIGSEGV, "SIGSEGV"}, {SIGPIPE, "SIGPIPE"}, {SIGTERM, "SIGTERM"}};
  const auto* known = std::ranges::find(kNames, signal, &std::pair<uint32_t, const char*>::first);
  return known != std::end(kNames) ? known->second : fmt::format("signal {}", signal);
}

std::string absence_text(const RankInfo& rank) {
  switch (rank.presence) {
    case Presence::Gone:
      if (rank.snapshot->out_of_memory == OutOfMemory::Yes)
        return "gone, killed by SIGKILL as its cgroup's count of out-of-memory kills went up";
      if (rank.snapshot->out_of_memory == OutOfMemory::No)
        return "gone, killed by SIGKILL; its cgroup counted no out-of-memory kill";
      if (rank.snapshot->signal != 0) return "gone, killed by " + signal_name(rank.snapshot->signal);
      return rank.snapshot->exit_status != 0 ? fmt::format("gone, with status {}", rank.snapshot->exit_status)
                                             : "gone";
    case Presence::Silent:
      return "no heartbeat";
    case Presence::Exited:
      if (rank.snapshot->terminated) return "ended by hangtrace";
      return rank.snapshot->exited ? fmt::format("exited with status {}", rank.snapshot->exit_status)
                                   : "exited";
    case Presence::Running:
      break;
  }
  return {};
}

std::vector<GlobalRank> gave_up_earlier(const Report& report) {
  std::vector<GlobalRank> ranks;
  for (const RankInfo& rank : report.ranks) {
    if (report.verdict == Verdict::Healthy && rank.snapshot->given_up.waited != Duration{})
      ranks.push_back(rank.label);
  }
  return ranks;
}

std::vector<GlobalRank> ranks_past(const Report& report, Limit limit) {
  std::vector<GlobalRank> ranks;
  for (const RankInfo& rank : report.ranks) {
    if ((rank.snapshot->limits & bit_of(limit)) != 0) ranks.push_back(rank.label);
  }
  return ranks;
}

std::string device_word(const Snapshot& snapshot) {
  return snapshot.device_type.empty() ? "GPU" : printable(snapshot.device_type);
}

// A rank that is still starting has none.
std::string device_word(const Report& report) {
  const auto typed = std::ranges::find_if(
      report.ranks, [](const RankInfo& rank) { return !rank.snapshot->device_type.empty(); });
  return typed != report.ranks.end() ? device_word(*typed->snapshot) : "GPU";
}

std::vector<GlobalRank> waiting_ranks(const Report& report) {
  const std::vector<GlobalRank> culprits = report.culprit_ranks();
  std::vector<GlobalRank> ranks;
  for (const RankOperation& wait : report.waits) {
    if (!std::ranges::binary_search(culprits, wait.rank.label)) ranks.push_back(wait.rank.label);
  }
  std::ranges::sort(ranks);
  ranks.erase(std::ranges::unique(ranks).begin(), ranks.end());
  return ranks;
}

std::vector<GlobalRank> unheard_ranks(const Report& report) {
  std::vector<bool> heard(report.ranks_expected);
  for (const RankInfo& rank : report.ranks) {
    const auto label = static_cast<size_t>(rank.label);
    // The job is then only a part of what its launcher numbered.
    if (label >= heard.size() || std::cmp_greater(rank.snapshot->launcher_size, heard.size())) return {};
    heard[label] = true;
  }
  std::vector<GlobalRank> ranks;
  for (size_t label = 0; label < heard.size(); ++label) {
    if (!heard[label]) ranks.push_back(static_cast<GlobalRank>(label));
  }
  return ranks;
}

}  // namespace hangtrace
