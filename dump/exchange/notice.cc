#include "dump/exchange/notice.h"

#include <fmt/format.h>

#include <algorithm>

#include "dump/format/names.h"
#include "dump/format/wire.h"

namespace hangtrace {

template <>
struct wire::Schema<ProcessId> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.instance);
    visit(2, value.pid);
  }
};

template <>
struct wire::Schema<Notice> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.author);
    visit(2, value.serial);
    visit(3, value.resigned);
    visit(4, value.silent);
    visit(5, value.episode.round);
    visit(6, value.episode.collecting);
    visit(7, value.episode.open);
    visit(8, value.episode.verdict);
    visit(9, value.episode.blame);
    visit(10, value.episode.site);
    visit(11, value.episode.routine);
    visit(12, value.episode.also_stuck);
    visit(13, value.half_blind);
    visit(14, value.aborting);
    visit(15, value.abort_in);
  }
};

std::string encode(const Notice& notice) { return wire::serialize(notice); }

std::optional<Notice> decode_notice(std::string_view bytes) try {
  Notice notice{.episode = {.verdict = {}}};
  wire::parse(bytes, notice);
  if (notice.author.instance == 0 || notice.episode.verdict > Verdict::Healthy) return std::nullopt;
  return notice;
} catch (const FormatError&) {
  return std::nullopt;
}

std::string notice_name(uint64_t anchor) { return fmt::format("{:016x}{}", anchor, kNoticeSuffix); }

}  // namespace hangtrace
