#include "tools/inspector/history/json.h"

#include "dump/report/words.h"

namespace hangtrace::inspector::history {

Json entry_json(const Snapshot& snapshot, const Entry& entry) {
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
               {"stream", known(!entry.replayed() && snapshot.knows().process, full_id(operation.stream))}});
  return json;
}

std::string_view moment(const Snapshot& snapshot) {
  return !snapshot.knows().history ? "log" : snapshot.round != 0 ? "report" : "latest";
}

Json overview(const Report& report) {
  return {
      {"job", full_id(report.job)}, {"verdict", name(report.verdict)}, {"culprits", report.culprit_ranks()}};
}

}  // namespace hangtrace::inspector::history
