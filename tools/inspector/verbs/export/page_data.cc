#include "tools/inspector/verbs/export/page_data.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_map>

#include "dump/report/json_values.h"
#include "dump/report/places.h"
#include "dump/report/threads.h"
#include "dump/report/transport.h"
#include "dump/report/words.h"
#include "tools/inspector/verbs/export/stack_groups.h"
#include "tools/inspector/verbs/export/subjects.h"
#include "tools/inspector/verbs/export/wait_map.h"

namespace hangtrace::inspector {
namespace {

constexpr size_t kMaxUnheard = size_t{1} << 17;
constexpr size_t kMaxSides = 4;
constexpr size_t kMaxWaitsOfARank = 4;
constexpr size_t kMaxStacksOfAKind = 100;
constexpr size_t kMaxFrames = 128;

// [first, last] for each run of ascending ranks.
Json runs(const std::vector<GlobalRank>& ranks) {
  std::vector<std::pair<int64_t, int64_t>> found;
  for (const GlobalRank rank : ranks) {
    const auto number = static_cast<int64_t>(rank);
    if (found.empty() || number > found.back().second + 1) found.emplace_back(number, number);
    found.back().second = number;
  }
  return found;
}

std::string operation_text(const RankOperation& at) {
  const std::string arguments = arguments_text(at.operation.arguments);
  const std::string site = site_text(*at.rank.snapshot, at.operation.site);
  return fmt::format("{}{}{}{}", arguments, arguments.empty() ? "" : ", ", communicator_text(at),
                     site.empty() ? "" : ", at " + site);
}

// Of a rank that has no part in the verdict. After a crash, it may simply not have waited for long yet.
std::string_view state_of(const RankInfo& rank) {
  if (rank.crashed() || rank.presence == Presence::Silent) return "lost";
  if (rank.presence == Presence::Exited) return "exited";
  const auto is_unfinished = [&](const Operation& operation) {
    return rank.snapshot->is_unfinished(operation) && membership_of({rank, operation}).device == rank.device;
  };
  return std::ranges::any_of(rank.snapshot->pending, is_unfinished) ? "busy" : "clear";
}

class Data {
 public:
  explicit Data(const Report& report) : report_(report), map_(make_wait_map(report)) {}

  Json make(const Timeline& timeline) && {
    Json json{{"ranks", ranks()},          {"device", device_word(report_)},
              {"graph", graph()},          {"dispute", dispute()},
              {"links", links()},          {"stacks", stacks()},
              {"timeline", rows(timeline)}};
    json["texts"] = std::move(texts_);
    return json;
  }

 private:
  struct Standing {
    const RankInfo* rank = nullptr;
    std::string_view state = "unheard";
    std::string_view why;
    std::vector<size_t> waits;
  };

  // A text that many ranks share is stored once, and stands as its number.
  size_t text(std::string_view value) {
    const auto [entry, added] = numbers_.try_emplace(std::string(value), texts_.size());
    if (added) texts_.push_back(printable(value));
    return entry->second;
  }

  [[nodiscard]] std::map<GlobalRank, Standing> standings() const {
    std::map<GlobalRank, Standing> all;
    if (report_.ranks_expected - report_.ranks.size() <= kMaxUnheard) {
      for (const GlobalRank label : unheard_ranks(report_)) all[label];
    }
    for (const RankInfo& rank : report_.ranks) {
      all[rank.label] = {&rank, state_of(rank)};
    }
    for (size_t i = 0; i < report_.waits.size(); ++i) {
      Standing& standing = all[report_.waits[i].rank.label];
      standing.state = "waiting";
      if (standing.waits.size() < kMaxWaitsOfARank) standing.waits.push_back(i);
    }
    for (const auto& [ends, state] :
         {std::pair(&report_.others, "suspect"), {&report_.culprits, "culprit"}}) {
      for (const Culprit& end : *ends) {
        if (end.rank.label == GlobalRank::Unnamed) continue;
        Standing& standing = all[end.rank.label];
        standing.state = state;
        standing.why = cause_text(end);
        if (end.rank.snapshot != nullptr) standing.rank = &end.rank;
      }
    }
    return all;
  }

  // A row for each rank; model.js names the columns.
  Json ranks() {
    Json list = Json::array();
    for (const auto& [label, standing] : standings()) {
      Json& row = list.emplace_back(Json::array({label, text(standing.state), text(standing.why)}));
      if (standing.rank == nullptr) continue;
      const RankInfo& rank = *standing.rank;
      const Device* device = rank.gpu();
      Json waits = Json::array();
      for (const size_t i : standing.waits) {
        const RankOperation& wait = report_.waits[i];
        waits.push_back(
            {text(operation_name(wait.operation)), text(operation_text(wait)),
             text(!rank.snapshot->knows().ages ? "an unknown time" : duration_text(wait.operation.waited)),
             text(map_.awaited[i]), wait.operation.gpu == GpuState::Queued});
      }
      const std::string fault = device != nullptr && !device->fault.empty() ? ", " + device->fault : "";
      for (Json& value :
           Json{text(rank.snapshot->host), rank.snapshot->pid, rank.device,
                text(device != nullptr ? device->uuid : ""), text(presence_text(rank) + fault), waits})
        row.push_back(std::move(value));
    }
    return {{"rows", std::move(list)}, {"expected", report_.ranks_expected}};
  }

  [[nodiscard]] Json graph() const {
    Json boxes = Json::array();
    for (const WaitMap::Box& box : map_.boxes) {
      boxes.push_back({{"kind", box.kind},
                       {"column", box.column},
                       {"runs", runs(box.ranks)},
                       {"who", box.who},
                       {"what", box.what},
                       {"details", box.details}});
    }
    return {{"boxes", std::move(boxes)}, {"arrows", map_.arrows}};
  }

  [[nodiscard]] Json links() const {
    constexpr size_t kHopsDrawn = 8;
    const std::vector<GlobalRank> culprits = report_.culprit_ranks();
    const auto end = [&](const RankInfo& rank) -> Json {
      return {{"who", ranks_text({&rank.label, 1})},
              {"runs", runs({rank.label})},
              {"where", printable(fmt::format("node {} {}", rank.snapshot->host, rank.nic()))},
              {"blamed", std::ranges::binary_search(culprits, rank.label)}};
    };
    Json hops = Json::array();
    for (const Hop& hop : report_.network.hops | std::views::take(kHopsDrawn))
      hops.push_back({{"from", end(hop.from)}, {"to", end(hop.to)}, {"loss", loss_text(hop)}});
    return {{"more", report_.network.hops.size() - hops.size()}, {"hops", hops}};
  }

  [[nodiscard]] Json dispute() const {
    if (!report_.mismatch) return nullptr;
    const std::vector<GlobalRank> culprits = report_.culprit_ranks();
    const std::vector<Side>& all = report_.mismatch->sides;
    Json sides = Json::array();
    for (const Side& side : all | std::views::take(kMaxSides)) {
      Json fields = Json::object();
      if (side.operation) {
        const Arguments& arguments = side.operation->arguments;
        const CallTraits& call = traits(arguments.call);
        const bool typed = arguments.type != kUnrecorded;
        fields = {
            {"operation", operation_name(*side.operation)},
            {"count", typed ? std::to_string(arguments.count) : ""},
            {"type", typed ? type_name(arguments.type) : ""},
            {"reduction",
             call.reduces && arguments.reduction != kUnrecorded ? reduction_name(arguments.reduction) : ""},
            {"root", call.rooted && arguments.peer != kUnrecordedRoot ? std::to_string(arguments.peer) : ""},
            {"called at", site_text(*side.example.snapshot, side.operation->site)}};
      }
      sides.push_back({{"who", ranks_text(side.ranks)},
                       {"runs", runs(side.ranks)},
                       {"blamed", std::ranges::binary_search(culprits, side.ranks.front())},
                       {"fields", std::move(fields)}});
    }
    return {{"where", communicator_text({all[0].example, {.channel = all[0].channel}})},
            {"paired", has_peer(all[0].example.snapshot->channels[all[0].channel].flow)},
            {"more", all.size() - sides.size()},
            {"sides", std::move(sides)}};
  }

  Json stacks() {
    Json groups = Json::array();
    size_t left_out = 0;
    std::map<std::pair<bool, bool>, size_t> counts;
    for (const StackGroup& group : group_stacks(report_)) {
      const Thread& thread = *group.thread;
      if (++counts[{thread.drives, group.blamed}] > kMaxStacksOfAKind) {
        ++left_out;
        continue;
      }
      const Detail& detail = *group.rank->snapshot->detail;
      const Frame* own = users_frame(detail, thread.stack);
      const auto frames = [&](const std::vector<Frame>& all) {
        Json list = Json::array();
        for (const Frame& frame : all | std::views::take(kMaxFrames))
          list.push_back({text(frame_text(detail, frame)), &frame == own});
        if (all.size() > kMaxFrames)
          list.push_back({text(fmt::format("and {} more", all.size() - kMaxFrames)), false});
        return list;
      };
      groups.push_back(
          {{"name", group.name},
           {"doing", thread_text(detail, thread)},
           {"who", ranks_text(group.ranks)},
           {"runs", runs(group.ranks)},
           {"drives", thread.drives},
           {"blamed", group.blamed},
           {"sample", group.running && group.ranks.size() > 1 ? Json(group.rank->label) : Json()},
           {"python", frames(thread.stack.python)},
           {"native", frames(thread.stack.native)}});
    }
    std::vector<GlobalRank> lacking;
    for (const RankInfo& rank : report_.ranks) {
      if (!rank.snapshot->detail || rank.snapshot->detail->threads.empty()) lacking.push_back(rank.label);
    }
    return {{"groups", std::move(groups)},
            {"leftOut", left_out},
            {"lacking", lacking.empty() ? "" : ranks_text(lacking)}};
  }

  Json track(const RankInfo& rank, const Track& all) {
    Json slices = Json::array();
    for (const Slice& slice : all.slices) {
      slices.push_back({exact_seconds(slice.start), exact_seconds(slice.length), text(name(slice.outcome)),
                        text(slice.stuck      ? "stuck"
                             : slice.disputed ? "disputed"
                                              : ""),
                        text(title(slice)), text(operation_text({rank, *slice.operations.front()}))});
    }
    return {{"name", all.name}, {"slices", std::move(slices)}};
  }

  Json rows(const Timeline& timeline) {
    Json list = Json::array();
    for (const Row& row : timeline.rows) {
      Json tracks = Json::array();
      for (const Track& one : row.tracks) tracks.push_back(track(row.rank, one));
      if (const auto& absence = row.absence; absence && absence->length > Duration{}) {
        const Json slice{exact_seconds(absence->start),
                         exact_seconds(absence->length),
                         text("absent"),
                         text(""),
                         text(absence->text),
                         text("")};
        tracks.push_back({{"name", "state"}, {"slices", Json::array({slice})}});
      }
      list.push_back({{"rank", row.rank.label}, {"tracks", std::move(tracks)}});
    }
    return {{"rows", std::move(list)}, {"notes", timeline.notes}};
  }

  const Report& report_;
  WaitMap map_;
  std::vector<std::string> texts_;
  std::unordered_map<std::string, size_t> numbers_;
};

}  // namespace

std::string page_data(const Report& report, const Timeline& timeline) {
  std::string safe;
  for (const char letter : json_line(Data(report).make(timeline))) {
    if (letter == '<') {
      safe += "\\u003c";
    } else {
      safe += letter;
    }
  }
  return safe;
}

}  // namespace hangtrace::inspector
