#include <cmath>

#include "dump/report/json_values.h"
#include "dump/report/words.h"
#include "tools/inspector/verbs/stragglers/output.h"

namespace hangtrace::inspector::stragglers {
namespace {

double seconds(Seconds time) { return std::round(double{time.count()} * 1e7) / 1e7; }

Json describe(const DelayFigures& late) {
  return {{"late", late.times},
          {"median_seconds", seconds(late.median)},
          {"worst_seconds", seconds(late.worst)},
          {"total_seconds", seconds(late.total)}};
}

Json describe(const LateSite& site) {
  Json json{{"call", call_name(site.call)},
            {"call_site", text_or_null(site.site)},
            {"communicator", full_id(site.communicator)}};
  json.update(describe(site.late));
  return json;
}

Json describe(const LateRank& rank) {
  Json json{{"rank", rank.rank->label},
            {"host", rank.rank->snapshot->host},
            {"gpu", rank.rank->device >= 0 ? Json(rank.rank->device) : Json()},
            {"straggler", rank.straggler},
            {"compared", rank.compared},
            {"held_up", rank.held_up},
            {"undecided", rank.undecided}};
  json.update(describe(rank.late));
  json["sites"] = Json::array();
  for (const LateSite& site : rank.sites) json["sites"].push_back(describe(site));
  return json;
}

Json describe(const Bandwidth& row) {
  return {{"call", call_name(row.call)},
          {"bytes", row.bytes},
          {"communicator_size", row.ranks},
          {"timed", row.launches},
          {"median_seconds", seconds(row.time)},
          {"best_seconds", seconds(row.best)},
          {"algorithm_bytes_per_second", std::round(row.algorithm())},
          {"bus_bytes_per_second", std::round(row.bus())},
          {"approximate", row.approximate},
          {"communicators", row.communicators},
          {"slowest_communicator", full_id(row.slowest)},
          {"slowest_median_seconds", seconds(row.slowest_time)}};
}

}  // namespace

std::string json_text(const Study& study, const Report& job, std::span<const std::string> skipped) {
  Json json{{"job", full_id(job.job)},
            {"pattern", name(study.pattern)},
            {"stragglers", study.stragglers},
            {"summary", study.summary},
            {"ranks_expected", job.ranks_expected},
            {"ranks_with_history", study.coverage.ranks},
            {"launches", study.coverage.launches},
            {"launches_timed", study.coverage.timed},
            {"collectives", study.meetings},
            {"collectives_compared", study.compared},
            {"collectives_with_a_late_rank", study.with_a_late_rank},
            {"ranks", Json::array()},
            {"bandwidth", Json::array()},
            {"notes", Json::array()},
            {"skipped", std::vector(skipped.begin(), skipped.end())}};
  for (const LateRank& rank : study.ranks) json["ranks"].push_back(describe(rank));
  for (const Bandwidth& row : study.bandwidths) json["bandwidth"].push_back(describe(row));
  for (const Gap& gap : study.gaps) json["notes"].push_back({{"code", gap.code}, {"text", gap.text}});
  return json_line(json) + "\n";
}

}  // namespace hangtrace::inspector::stragglers
