// A study, for people and for programs.
#pragma once

#include "tools/cli/terminal.h"
#include "tools/stragglers/study.h"

namespace hangtrace::stragglers {

// Each table has at most `rows` rows.
std::string plain_text(const Study& study, size_t rows, const cli::Paint& paint);
std::string json_text(const Study& study, const Report& job, std::span<const std::string> skipped);

}  // namespace hangtrace::stragglers
