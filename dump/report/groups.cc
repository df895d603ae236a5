#include "dump/report/groups.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "dump/report/words.h"

namespace hangtrace {
namespace {

std::string pattern_text(const std::vector<GlobalRank>& ranks) {
  constexpr size_t kListedUpTo = 4;
  const auto number = [&](size_t i) { return static_cast<int32_t>(ranks[i]); };
  bool strides = ranks.size() > kListedUpTo && number(1) > number(0) + 1;
  for (size_t i = 2; strides && i < ranks.size(); ++i)
    strides = number(i) - number(i - 1) == number(1) - number(0);
  return strides ? fmt::format("ranks {}, {}, ..., {}", number(0), number(1), number(ranks.size() - 1))
                 : ranks_text(ranks);
}

}  // namespace

std::string group_name(const Membership& member) {
  return member.name.empty() ? "communicator " + short_id(member.id)
                             : fmt::format("group \"{}\"", printable(member.name));
}

std::string group_text(const Report& report, const Membership& member) {
  std::vector<GlobalRank> ranks;
  for (size_t i = 0; i < report.ranks.size() && std::cmp_less(member.size, report.ranks_expected); ++i) {
    const RankInfo& rank = report.ranks[i];
    const auto is_it = [&](const Membership& own) {
      return own.id == member.id && own.device == rank.device;
    };
    if (std::ranges::any_of(rank.snapshot->memberships, is_it)) ranks.push_back(rank.label);
  }
  return fmt::format(
      "{} ({})", group_name(member),
      std::cmp_equal(ranks.size(), member.size) ? pattern_text(ranks) : counted(member.size, "rank"));
}

}  // namespace hangtrace
