// What show and diff print with --json. An operation has the members that it has in the report.

#include "dump/report/json_values.h"
#include "dump/report/places.h"
#include "dump/report/threads.h"
#include "dump/report/words.h"
#include "tools/history/diff.h"
#include "tools/history/ranks.h"
#include "tools/history/show.h"

namespace hangtrace::cli::history {
namespace {

template <class T>
Json known(bool is_known, const T& value) {
  return is_known ? Json(value) : Json();
}

std::string finish(const Json& json) { return json_line(json) + "\n"; }

Json describe(const Snapshot& snapshot, const Entry& entry) {
  const Operation& operation = entry.operation;
  Json json = operation_json(snapshot, operation);
  if (json.contains("peer")) json["peer_rank"] = entry.peer ? Json(*entry.peer) : Json();
  json.update({{"state", name(entry.progress)},
               {"stuck", entry.stuck},
               {"error", known(entry.progress == Progress::Failed, result_name(operation.result))},
               {"age_seconds", known(!entry.replayed(), exact_seconds(operation.age))},
               {"waited_seconds",
                known(entry.stuck && operation.waited != Duration{}, exact_seconds(operation.waited))},
               {"gpu_seconds", known(operation.gpu_time != Duration{}, exact_seconds(operation.gpu_time))},
               {"launch", known(operation.launch != 0, operation.launch)},
               {"stream", known(!entry.replayed() && !snapshot.imported, full_id(operation.stream))}});
  return json;
}

Json describe(const Detail& detail, const std::vector<Frame>& frames) {
  Json list = Json::array();
  for (const Frame& frame : frames) {
    list.push_back({{"function", text_or_null(frame.function)},
                    {"file", text_or_null(frame.file)},
                    {"line", known(frame.line != 0, frame.line)}});
    if (frame.module != 0)
      list.back().update({{"module", detail.modules[frame.module - 1].path}, {"offset", frame.offset}});
  }
  return list;
}

Json describe_threads(const Snapshot& snapshot) {
  Json list = Json::array();
  if (!snapshot.detail) return list;
  const Detail& detail = *snapshot.detail;
  for (const Thread& thread : detail.threads) {
    list.push_back({{"id", thread.id},
                    {"name", thread.name},
                    {"drives", thread.drives},
                    {"summary", thread_text(detail, thread)},
                    {"native", describe(detail, thread.stack.native)},
                    {"python", describe(detail, thread.stack.python)}});
  }
  return list;
}

Json describe(const Job& job, const Standing& standing) {
  const Membership& member = *standing.member;
  return {{"id", full_id(member.id)},
          {"parent", known(member.parent != 0, full_id(member.parent))},
          {"size", member.size},
          {"place", member.rank},
          {"ranks", member_ranks(job, standing.communicator)},
          {"state", name(member.state)},
          {"error", known(member.error != 0, result_name(member.error))},
          {"collectives", standing.called},
          {"finished", standing.finished ? Json(*standing.finished) : Json()},
          {"sends", standing.sends},
          {"receives", standing.receives}};
}

Json describe(const PairView& view, const Sequence& sequence) {
  const Job::Communicator& communicator = view.job.communicators[sequence.communicator];
  constexpr const char* kFlows[] = {"collectives", "sends",  "receives", "one-sided",
                                    "creation",    "splits", "windows",  "teardown"};
  Json json{{"communicator", full_id(communicator.id)},
            {"calls", kFlows[static_cast<size_t>(sequence.flow)]},
            {"counts", sequence.issued},
            {"comparable", sequence.comparable},
            {"mismatch", nullptr}};
  if (!sequence.dispute) return json;
  Json operations = Json::array();
  for (const size_t side : {0, 1}) {
    const std::optional<Operation>& operation = sequence.dispute->operations[side];
    operations.push_back(operation ? operation_json(view.timelines[side].snapshot(), *operation) : Json());
  }
  json["mismatch"] = {{"last_agreed", sequence.dispute->agreed},
                      {"first_differed", sequence.dispute->differed},
                      {"operations", operations}};
  return json;
}

std::string_view moment(const Snapshot& snapshot) {
  return snapshot.logged ? "log" : snapshot.round != 0 ? "report" : "latest";
}

Json overview(const Report& report) {
  return {
      {"job", full_id(report.job)}, {"verdict", name(report.verdict)}, {"culprits", report.culprit_ranks()}};
}

}  // namespace

std::string show_json(const RankView& view) {
  constexpr const char* kPresence[] = {"alive", "exited", "gone", "unresponsive"};
  const RankInfo& rank = view.timeline.rank;
  const Snapshot& snapshot = *rank.snapshot;
  const Device* device = device_of(rank);
  Json json = overview(view.report);
  json.update({{"rank", rank.label},
               {"host", known(!snapshot.imported, snapshot.host)},
               {"pid", known(!snapshot.imported, snapshot.pid)},
               {"gpu", known(rank.device >= 0, rank.device)},
               {"gpu_uuid", device != nullptr ? text_or_null(device->uuid) : Json()},
               {"nccl_version", nccl_version_text(snapshot.nccl_version)},
               {"state", kPresence[static_cast<size_t>(rank.presence)]},
               {"command", snapshot.detail ? text_or_null(snapshot.detail->command) : Json()},
               {"as_of", moment(snapshot)},
               {"calls_since", view.calls_since},
               {"lacking", gaps_in({&view.timeline, 1})},
               {"communicators", Json::array()},
               {"history", Json::array()},
               {"threads", describe_threads(snapshot)}});
  for (const Standing& standing : view.standings)
    json["communicators"].push_back(describe(view.job, standing));
  const std::vector<Entry>& entries = view.timeline.entries;
  for (size_t index = 0; index < entries.size(); ++index) {
    if (entries[index].stuck || entries.size() - index <= view.options.last.value_or(entries.size()))
      json["history"].push_back(describe(snapshot, entries[index]));
  }
  return finish(json);
}

std::string diff_json(const PairView& view) {
  const auto& [left, right] = view.timelines;
  Json json = overview(view.report);
  json.update({{"ranks", Sides<GlobalRank>{left.rank.label, right.rank.label}},
               {"as_of", Sides<std::string_view>{moment(left.snapshot()), moment(right.snapshot())}},
               {"outcome", name(view.comparison.outcome)},
               {"summary", diff_summary(view)},
               {"lacking", diff_gaps(view)},
               {"sequences", Json::array()},
               {"focus", view.comparison.focus ? Json(*view.comparison.focus) : Json()},
               {"row_count", view.comparison.rows.size()},
               {"rows", Json::array()}});
  for (const Sequence& sequence : view.sequences) json["sequences"].push_back(describe(view, sequence));
  for (const size_t index : view.shown) {
    const Row& row = view.comparison.rows[index];
    Json operations = Json::array();
    for (const size_t side : {0, 1}) {
      const Entry* entry = row.entries[side];
      operations.push_back(entry != nullptr ? describe(view.timelines[side].snapshot(), *entry) : Json());
    }
    json["rows"].push_back({{"index", index}, {"relation", name(row.relation)}, {"operations", operations}});
  }
  return finish(json);
}

}  // namespace hangtrace::cli::history
