#include "dump/protocol/notice.h"

#include "dump/format/wire.h"

namespace hangtrace {

template <>
struct wire::Schema<Seniority> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.launcher_rank);
    visit(2, value.place);
    visit(3, value.instance);
  }
};

template <>
struct wire::Schema<Episode> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.round);
    visit(2, value.collecting);
    visit(3, value.open);
    visit(4, value.also_stuck);
    visit(5, value.reports);
    visit(6, value.verdict);
    visit(7, value.culprits);
    visit(8, value.said);
    visit(9, value.blame);
    visit(10, value.site);
    visit(11, value.routine);
    visit(12, value.blamed);
  }
};

template <>
struct wire::Schema<Notice> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.author);
    visit(2, value.serial);
    visit(3, value.written);
    visit(4, value.resigned);
    visit(5, value.deputy);
    visit(6, value.alarm);
    visit(7, value.half_blind);
    visit(8, value.aborting);
    visit(9, value.abort_certain);
    visit(10, value.abort_in);
    visit(11, value.episode);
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

}  // namespace hangtrace
