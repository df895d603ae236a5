#include "tools/inspector/history/json.h"
#include "dump/report/words.h"
#include "tools/inspector/verbs/diff/diff.h"

namespace hangtrace::inspector::history {
namespace {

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

}  // namespace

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
      operations.push_back(entry != nullptr ? entry_json(view.timelines[side].snapshot(), *entry) : Json());
    }
    json["rows"].push_back({{"index", index}, {"relation", name(row.relation)}, {"operations", operations}});
  }
  return json_line(json) + "\n";
}

}  // namespace hangtrace::inspector::history
