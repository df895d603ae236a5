#include "tools/export/flight_recorder.h"

#include "tools/cli/symbols.h"
#include "tools/export/output.h"
#include "tools/recorder/trace_writer.h"

namespace hangtrace::cli {

void export_flight_recorder(Findings& findings, const std::string& out) {
  OutputFolder folder(out);
  std::vector<const Snapshot*> all;
  for (const RankInfo& rank : findings.job().ranks) all.push_back(rank.snapshot);
  findings.load_detail(all);
  Symbols().resolve(findings.job(), false);
  recorder::write_traces(findings.job(), [&](GlobalRank rank, std::string_view bytes) {
    folder.add("rank_" + std::to_string(static_cast<int32_t>(rank)), bytes);
  });
  folder.commit();
}

}  // namespace hangtrace::cli
