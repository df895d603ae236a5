// The options that verbs share.
#pragma once

#include <CLI/CLI.hpp>

#include "tools/cli/findings.h"

namespace hangtrace::cli {

inline void add_paths(CLI::App& verb, std::vector<std::string>& paths) {
  verb.add_option("path", paths,
                  "Dumps, logs, folders of them, redis://HOST:PORT, or - for a log on standard input")
      ->required();
}

inline void add_selection(CLI::App& verb, Selection& selection) {
  add_paths(verb, selection.paths);
  verb.add_option_function<std::string>(
      "--job", [&selection](const std::string& job) { selection.job = job; },
      "A job's id, the start of it, or a name for the newest job of that name (default: the newest job)");
}

}  // namespace hangtrace::cli
