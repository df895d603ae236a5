#include <fmt/format.h>

#include <algorithm>

#include "tools/inspector/flight_recorder/trace_writer.h"
#include "tools/inspector/input/symbols.h"
#include "tools/inspector/verbs/export/formats.h"
#include "tools/inspector/verbs/export/output.h"

namespace hangtrace::inspector {
namespace {

// What the verdict rests on, if the format has no place for it.
const char* left_out(const Report& report) {
  if (report.mismatch && report.mismatch->sides[0].operation && report.mismatch->sides[1].operation) {
    const Arguments& one = report.mismatch->sides[0].operation->arguments;
    const Arguments& other = report.mismatch->sides[1].operation->arguments;
    if (one.call == other.call && one.count == other.count && one.type == other.type)
      return "roots and reductions";
  }
  const auto unrecorded = [](const Link& link) {
    return traits(link.example.operation.arguments.call).flow > Flow::Recv;
  };
  return std::ranges::any_of(report.chain, unrecorded) ? "calls other than collectives, sends and receives"
                                                       : nullptr;
}

}  // namespace

void export_flight_recorder(Findings& findings, const std::string& out) {
  OutputFolder folder(out);
  findings.load_detail(findings.job().snapshots());
  const Report& report = findings.job();
  Symbols().resolve(report, false);
  // torchfrtrace takes the first file that it finds for right, and it enters folders last.
  std::vector<GlobalRank> last = report.culprit_ranks();
  if (last.size() >= report.ranks.size()) last.clear();
  flight_recorder::write_traces(report, [&](GlobalRank rank, std::string_view bytes) {
    const char* where = std::ranges::binary_search(last, rank) ? "culprits/" : "";
    folder.add(fmt::format("{}rank_{}", where, static_cast<int32_t>(rank)), bytes);
  });
  folder.commit();
  if (const char* what = left_out(report))
    fmt::print(stderr, "hangtrace: these files cannot show the fault: the format has no place for {}\n",
               what);
}

}  // namespace hangtrace::inspector
