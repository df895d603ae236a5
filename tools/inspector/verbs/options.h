// The options that verbs share.
#pragma once

#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "tools/inspector/input/findings.h"

namespace hangtrace::inspector {

inline void add_paths(CLI::App& verb, std::vector<std::string>& paths) {
  verb.add_option("path", paths,
                  "Dumps, logs, output of ncclras, folders or archives of them, redis://HOST:PORT, or - for "
                  "a log on standard input")
      ->required();
}

// As CLI::Range, whose own message does not say that a unit is what it refuses.
inline CLI::Validator number_of(std::string_view unit, double least, double most) {
  const auto check = [=, range = CLI::Range(least, most)](const std::string& text) {
    return range(text).empty()
               ? std::string()
               : fmt::format("expected a plain number of {} from {} to {}, not {}", unit, least, most, text);
  };
  return {check, ""};
}

inline void add_job_option(CLI::App& verb, Selection& selection) {
  verb.add_option_function<std::string>(
      "--job", [&selection](const std::string& job) { selection.job = job; },
      "A job's id, the start of it, or a name for the newest job of that name (default: the newest job)");
}

inline void add_selection(CLI::App& verb, Selection& selection) {
  add_paths(verb, selection.paths);
  add_job_option(verb, selection);
}

}  // namespace hangtrace::inspector
