#include "tools/export/formats.h"

#include <algorithm>
#include <filesystem>

#include "dump/format/files.h"
#include "tools/cli/verbs.h"
#include "tools/export/flight_recorder.h"
#include "tools/export/html.h"
#include "tools/export/perfetto.h"

namespace hangtrace::cli {
namespace {

// A slip of the hand must not cost the only record of a hang.
void protect_evidence(const Selection& selection, const std::string& out) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(out, ignored)) return;
  const std::string target = std::filesystem::canonical(out, ignored);
  const auto is_out = [&](const std::string& path) {
    return std::filesystem::equivalent(path, out, ignored);
  };
  if (target.ends_with(kDumpSuffix) || target.ends_with(kHangSuffix) || target.ends_with(kLiveSuffix) ||
      std::ranges::any_of(selection.paths, is_out)) {
    throw Refusal("will not replace " + out + ": it is a dump, or one of the inputs");
  }
}

}  // namespace

std::span<const ExportFormat> export_formats() {
  static const std::vector<ExportFormat> kFormats{
      {"html", "one web page that loads nothing: verdict, wait graph, ranks, timeline and stacks",
       export_html},
      {"perfetto", "Trace Event JSON, with a track for each rank's threads and streams", export_perfetto},
      {"flight-recorder", "a folder of pickles that PyTorch's torchfrtrace reads", export_flight_recorder},
  };
  return kFormats;
}

void export_job(const Selection& selection, std::string_view format, const std::string& out) {
  protect_evidence(selection, out);
  Findings findings(selection);
  std::ranges::find(export_formats(), format, &ExportFormat::name)->write(findings, out);
  warn_of_skipped(findings.evidence());
}

}  // namespace hangtrace::cli
