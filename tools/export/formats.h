// The formats that `hangtrace export` writes. Adding one is a row in formats.cc.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "tools/cli/findings.h"

namespace hangtrace::cli {

struct ExportFormat {
  std::string_view name;
  std::string_view summary;  // for --help
  // Writes the chosen job, through output.h. Throws Refusal if it cannot.
  void (*write)(Findings& findings, const std::string& out);
};

std::span<const ExportFormat> export_formats();

// `format` is the name of one of them.
void export_job(const Selection& selection, std::string_view format, const std::string& out);

}  // namespace hangtrace::cli
