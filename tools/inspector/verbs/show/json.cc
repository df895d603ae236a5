#include "tools/inspector/history/json.h"
#include "dump/report/places.h"
#include "dump/report/threads.h"
#include "dump/report/words.h"
#include "tools/inspector/history/ranks.h"
#include "tools/inspector/verbs/show/show.h"

namespace hangtrace::inspector::history {
namespace {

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
                    {"child", thread.child},
                    {"variables", variables_json(thread.variables)},
                    {"exception", exception_json(&thread.stack.exception)},
                    {"summary", thread_text(detail, thread)},
                    {"native", describe(detail, thread.stack.native)},
                    {"python", describe(detail, thread.stack.python)}});
  }
  return list;
}

Json describe(const Job& job, const Snapshot& snapshot, const Standing& standing) {
  const Membership& member = *standing.member;
  return {{"id", full_id(member.id)},
          {"parent", known(member.parent != 0, full_id(member.parent))},
          {"name", text_or_null(member.name)},
          {"made_at", text_or_null(site_text(snapshot, member.site))},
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

}  // namespace

std::string show_json(const RankView& view) {
  const RankInfo& rank = view.timeline.rank;
  const Snapshot& snapshot = *rank.snapshot;
  const Device* device = rank.gpu();
  Json json = overview(view.report);
  json.update({{"rank", rank.label},
               {"host", known(snapshot.knows().process, snapshot.host)},
               {"pid", known(snapshot.knows().process, snapshot.pid)},
               {"gpu", known(rank.device >= 0, rank.device)},
               {"gpu_uuid", device != nullptr ? text_or_null(device->uuid) : Json()},
               {"nccl_version", nccl_version_text(snapshot.nccl_version)},
               {"state", name(rank.presence)},
               {"command", snapshot.detail ? text_or_null(snapshot.detail->command) : Json()},
               {"as_of", moment(snapshot)},
               {"calls_since", view.calls_since},
               {"lacking", gaps_in({&view.timeline, 1})},
               {"communicators", Json::array()},
               {"history", Json::array()},
               {"threads", describe_threads(snapshot)}});
  for (const Standing& standing : view.standings)
    json["communicators"].push_back(describe(view.job, snapshot, standing));
  const std::vector<Entry>& entries = view.timeline.entries;
  for (size_t index = 0; index < entries.size(); ++index) {
    if (entries[index].stuck || entries.size() - index <= view.options.last.value_or(entries.size()))
      json["history"].push_back(entry_json(snapshot, entries[index]));
  }
  return json_line(json) + "\n";
}

}  // namespace hangtrace::inspector::history
