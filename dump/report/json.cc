#include "dump/report/json.h"

#include "dump/analysis/odd_one.h"
#include "dump/report/children.h"
#include "dump/report/differences.h"
#include "dump/report/headline.h"
#include "dump/report/json_values.h"
#include "dump/report/machines.h"
#include "dump/report/places.h"
#include "dump/report/sources.h"
#include "dump/report/threads.h"
#include "dump/report/transport.h"
#include "dump/report/variables.h"
#include "dump/report/words.h"

namespace hangtrace {
namespace {

Json describe(const Report& report, const RankInfo& rank) {
  Json json{{"rank", rank.label},
            {"host", nullptr},
            {"pid", nullptr},
            {"gpu", nullptr},
            {"gpu_uuid", nullptr},
            {"device_type", nullptr},
            {"nccl_version", nullptr},
            {"state", "no-record"},
            {"signal", nullptr},
            {"out_of_memory", nullptr},
            {"threads", Json::array()},
            {"children", Json::array()},
            {"variables", variables_json(variables_of(rank))},
            {"exception", exception_json(exception_of(report, rank))}};
  if (rank.snapshot == nullptr) return json;

  if (rank.snapshot->knows().process || rank.snapshot->pid != 0)
    json.update({{"host", rank.snapshot->host}, {"pid", rank.snapshot->pid}});
  if (rank.device >= 0) json["gpu"] = rank.device;
  if (const Device* device = rank.gpu()) json["gpu_uuid"] = text_or_null(device->uuid);
  json["device_type"] = text_or_null(rank.snapshot->device_type);
  json["nccl_version"] = nccl_version_text(rank.snapshot->nccl_version);
  for (const Thread* thread : telling_threads(rank))
    json["threads"].push_back(thread_text(*rank.snapshot->detail, *thread));
  json["children"] = children_text(rank);
  json["state"] = name(rank.presence);
  if (rank.snapshot->signal != 0) json["signal"] = signal_name(rank.snapshot->signal);
  if (rank.snapshot->out_of_memory != OutOfMemory::Unknown)
    json["out_of_memory"] = rank.snapshot->out_of_memory == OutOfMemory::Yes;
  return json;
}

Json describe(const RankOperation& at) { return operation_json(*at.rank.snapshot, at.operation); }

Json describe(const Mismatch& mismatch) {
  Json sides = Json::array();
  for (const Side& side : mismatch.sides) {
    sides.push_back({{"ranks", side.ranks},
                     {"operation", side.operation ? describe({side.example, *side.operation}) : Json()}});
  }
  return {{"last_agreed", mismatch.agreed},
          {"first_differed", mismatch.differed},
          {"finished", mismatch.finished},
          {"shared_by_threads", mismatch.race.has_value()},
          {"sides", sides}};
}

Json describe(const Lull& lull) {
  return {{"rank", lull.wait.rank.label},
          {"seconds", seconds(lull.wait.operation.waited)},
          {"operation", describe(lull.wait)},
          {"behind", lull.behind}};
}

Json overview(const Report& report) {
  Duration started = Duration::max();
  std::string job_name;
  uint32_t restart = 0;
  for (const RankInfo& rank : report.ranks) {
    started = std::min(started, rank.snapshot->started_wall);
    if (job_name.empty()) job_name = rank.snapshot->job_name;
    // torchrun counts on each node, and only the failures that it saw there.
    restart = std::max(restart, rank.snapshot->restart);
  }
  return {{"verdict", name(report.verdict)},
          {"culprits", report.culprit_ranks()},
          {"ranks_heard", report.ranks.size()},
          {"ranks_expected", report.ranks_expected},
          {"summary", headline(report)},
          {"job", full_id(report.job)},
          {"name", text_or_null(job_name)},
          {"restart", restart},
          {"started", seconds(started)},
          {"ended", report.ended},
          {"ended_by_hangtrace", report.terminated}};
}

}  // namespace

std::string json_report(const Report& chosen, std::span<const Report> jobs,
                        std::span<const std::string> skipped) {
  Json json = overview(chosen);
  json["waiting"] = waiting_ranks(chosen);
  json["waited_seconds"] = seconds(chosen.waits.empty() ? Duration{} : chosen.waits.front().operation.waited);
  json["operation"] = chosen.chain.empty() ? Json() : describe(chosen.chain.back().example);
  for (const char* list : {"culprit_details", "chain", "differences", "limits", "jobs", "skipped"})
    json[list] = Json::array();
  for (const Culprit& culprit : chosen.culprits)
    json["culprit_details"].push_back(describe(chosen, culprit.rank));
  for (const Link& link : chosen.chain) {
    json["chain"].push_back(
        {{"ranks", link.ranks}, {"waiting_for", link.absent}, {"operation", describe(link.example)}});
  }
  if (chosen.verdict == Verdict::Transport) {
    for (const Difference& difference : find_differences(chosen)) {
      Json values = Json::array();
      for (const auto& [value, ranks] : difference.values)
        values.push_back({{"value", value}, {"ranks", ranks}});
      json["differences"].push_back({{"name", difference.what}, {"values", values}});
    }
  }
  json["network"] = network_json(chosen);
  json["links"] = links_json(chosen);
  json["hardware"] = symptoms_json(chosen);
  json["kernels"] = kernels_json(chosen);
  json["mismatch"] = chosen.mismatch ? describe(*chosen.mismatch) : Json();
  json["skipped_call"] = json["extra_call"] = nullptr;
  if (const std::optional<Omission>& omission = chosen.omission) {
    json[omission->extra ? "extra_call" : "skipped_call"] = {
        {"rank", omission->by}, {"operation", describe(omission->call)}, {"calls", omission->count}};
  }
  const RankInfo* odd_one = odd_one_out(chosen);
  json["odd_one_out"] = odd_one != nullptr ? Json(odd_one->label) : Json();
  for (const LimitWords& words : kLimits) {
    if (const auto ranks = ranks_past(chosen, words.limit); !ranks.empty())
      json["limits"].push_back({{"name", words.name}, {"ranks", ranks}});
  }
  json["undecided"] = chosen.is_undecided();
  json[chosen.supersedes ? "earlier" : "corrects"] = nullptr;
  json[chosen.supersedes ? "corrects" : "earlier"] =
      chosen.earlier ? Json{{"verdict", name(chosen.earlier->first)}, {"culprits", chosen.earlier->second}}
                     : Json();
  json["gave_up_earlier"] = gave_up_earlier(chosen);
  constexpr const char* kEarly[] = {"", "asked", "killed", "given-up"};
  json["before_timeout"] = text_or_null(kEarly[static_cast<size_t>(chosen.early)]);
  json["longest_wait"] = chosen.lull ? describe(*chosen.lull) : Json();
  json["unanswered"] = chosen.unanswered;
  json["lacking"] = text_or_null(what_is_lacking(chosen));
  json["source"] = words_for(source_of(chosen)).name;
  json["flight_recorder"] = source_of(chosen) == Source::FlightRecorder;
  for (const Report& job : jobs) json["jobs"].push_back(overview(job));
  for (const std::string& input : skipped) json["skipped"].push_back(input);
  return json_line(json) + "\n";
}

}  // namespace hangtrace
