// hangtrace export --format FORMAT [--job JOB] PATH... -o OUT
#include <fmt/format.h>

#include "tools/cli/options.h"
#include "tools/cli/verbs.h"
#include "tools/export/formats.h"

namespace hangtrace::cli {
namespace {

struct ExportOptions {
  Selection selection;
  std::string format;
  std::string out;
};

}  // namespace

void add_export(CLI::App& app) {
  CLI::App* verb = app.add_subcommand("export", "Write the newest job as a web page, or for another tool");
  std::vector<std::string> names;
  std::string footer = "Formats:\n";
  for (const ExportFormat& format : export_formats()) {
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
  verb->callback([options] { export_job(options->selection, options->format, options->out); });
}

}  // namespace hangtrace::cli
