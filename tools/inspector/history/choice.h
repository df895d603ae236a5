// The ranks worth looking at where the user names none.
#pragma once

#include "tools/inspector/history/ranks.h"

namespace hangtrace::inspector::history {

struct Choice {
  std::vector<RankKey> ranks;
  std::vector<std::string_view> reasons;  // such as "the first culprit"; empty for a rank that was asked for
};

// These keep to the members of `communicator`, and throw a Refusal that says what there is.
Choice choose_rank(const Report& report, std::optional<int32_t> wanted,
                   const std::optional<std::string>& communicator);
// Up to two ranks may be wanted.
Choice choose_pair(const Report& report, std::span<const int32_t> wanted,
                   const std::optional<std::string>& communicator);

}  // namespace hangtrace::inspector::history
