// A study, for people and for programs.
#pragma once

#include "tools/inspector/terminal/terminal.h"
#include "tools/inspector/verbs/stragglers/study.h"

namespace hangtrace::inspector::stragglers {

// Each table has at most `rows` rows.
std::string plain_text(const Study& study, size_t rows, const Paint& paint);
std::string json_text(const Study& study, const Report& job, std::span<const std::string> skipped);

}  // namespace hangtrace::inspector::stragglers
