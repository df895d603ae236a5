#include <cmath>

#include "dump/report/json_values.h"
#include "dump/report/words.h"
#include "tools/inspector/verbs/top/frame.h"

namespace hangtrace::inspector::top {
namespace {

Json rate(std::optional<double> value) { return value ? Json(std::round(*value * 1000) / 1000) : Json(); }

Json describe(const Standing& standing) {
  return {{"communicator", full_id(standing.communicator)},
          {"position", standing.position},
          {"finished", standing.finished},
          {"operations_per_second", rate(standing.rate)},
          {"waited_seconds", seconds(standing.waited)},
          {"operation", text_or_null(standing.operation)},
          {"behind", standing.behind}};
}

Json describe(const RankRow& row) {
  Json json{{"rank", row.label},
            {"host", row.host},
            {"gpu", row.device >= 0 ? Json(row.device) : Json()},
            {"state", name(row.state)},
            {"unheard_seconds", seconds(row.unheard)},
            {"operations_per_second", rate(row.rate)},
            {"communicators", Json::array()}};
  for (const Standing& standing : row.standings) json["communicators"].push_back(describe(standing));
  return json;
}

Json describe(const CommunicatorRow& row) {
  return {{"communicator", full_id(row.id)},
          {"name", text_or_null(row.name)},
          {"size", row.size},
          {"ranks_heard", row.heard},
          {"lowest_position", row.lowest},
          {"highest_position", row.highest},
          {"operations_per_second", rate(row.rate)},
          {"ranks_waiting", row.waiting},
          {"waited_seconds", seconds(row.waited)},
          {"operation", text_or_null(row.operation)},
          {"behind", row.behind}};
}

}  // namespace

std::string frame_json(const Board& board) {
  Json json{{"time", seconds(std::chrono::system_clock::now().time_since_epoch())},
            {"job", board.job},
            {"name", text_or_null(board.name)},
            {"restart", board.restart},
            {"state", board.state},
            {"verdict", name(board.verdict)},
            {"culprits", board.culprits},
            {"summary", board.summary},
            {"ranks_heard", board.ranks.size()},
            {"ranks_expected", board.ranks_expected},
            {"communicators", Json::array()},
            {"ranks", Json::array()},
            {"skipped", board.skipped}};
  for (const CommunicatorRow& row : board.communicators) json["communicators"].push_back(describe(row));
  for (const RankRow& row : board.ranks) json["ranks"].push_back(describe(row));
  return json_line(json) + "\n";
}

}  // namespace hangtrace::inspector::top
