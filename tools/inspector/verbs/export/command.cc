// hangtrace export --format FORMAT [--job JOB] PATH... -o OUT
#include <fmt/format.h>

#include <filesystem>

#include "dump/format/names.h"
#include "tools/inspector/verbs/export/formats.h"
#include "tools/inspector/verbs/options.h"
#include "tools/inspector/verbs/verbs.h"

namespace hangtrace::inspector {
namespace {

struct ExportOptions {
  Selection selection;
  std::string format;
  std::string out;
};

struct ExportFormat {
  std::string_view name;
  std::string_view summary;  // for --help
  void (*write)(Findings& findings, const std::string& out);
};

constexpr ExportFormat kFormats[] = {
    {"html", "one web page that loads nothing: verdict, wait graph, ranks, timeline and stacks", export_html},
    {"perfetto", "Trace Event JSON, with a track for each rank's threads and streams", export_perfetto},
    {"flight-recorder", "a folder of pickles that PyTorch's torchfrtrace reads", export_flight_recorder},
};

// A slip of the hand must not cost the only record of a hang.
void protect_evidence(const Selection& selection, const std::string& out) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(out, ignored)) return;
  const std::string target = std::filesystem::canonical(out, ignored);
  const auto is_out = [&](const std::string& path) {
    return std::filesystem::equivalent(path, out, ignored);
  };
  if (is_dump(target) || target.ends_with(kLiveSuffix) || std::ranges::any_of(selection.paths, is_out)) {
    throw Refusal("will not replace " + out + ": it is a dump, or one of the inputs");
  }
}

void export_job(const ExportOptions& options) {
  protect_evidence(options.selection, options.out);
  Findings findings(options.selection);
  std::ranges::find(kFormats, options.format, &ExportFormat::name)->write(findings, options.out);
  warn_of_skipped(findings.evidence());
}

}  // namespace

void add_export(CLI::App& app) {
  CLI::App* verb = app.add_subcommand("export", "Write the newest job as a web page, or for another tool");
  std::vector<std::string> names;
  std::string footer = "Formats:\n";
  for (const ExportFormat& format : kFormats) {
    names.emplace_back(format.name);
    footer += fmt::format("  {:<17}{}\n", format.name, format.summary);
  }
  verb->footer(footer +
               "\nThe output holds host names, paths and stacks, so only its owner can read it.\n"
               "Exits 0 whatever the verdict, and 2 if nothing can be read or the output cannot be written.\n"
               "Example: hangtrace export --format html $HANGTRACE_DIR -o hang.html");
  auto options = std::make_shared<ExportOptions>();
  add_selection(*verb, options->selection);
  verb->add_option("--format", options->format, "What to write")->required()->check(CLI::IsMember(names));
  verb->add_option("-o,--output", options->out, "The file or folder to write, or - for standard output")
      ->required();
  verb->callback([options] { export_job(*options); });
}

}  // namespace hangtrace::inspector
