#include "dump/report/advice.h"

#include <fmt/format.h>

#include <algorithm>

#include "dump/analysis/odd_one.h"
#include "dump/report/words.h"
#include "dump/store/address.h"

namespace hangtrace {
namespace {

constexpr size_t kPathsShown = 3;

bool is_plain(char letter) {
  return ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z') || (letter >= '0' && letter <= '9') ||
         std::string_view("%+,-./:@_").find(letter) != std::string_view::npos;
}

std::string shell_word(std::string_view text) {
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  // What a terminal must not be sent can be typed only as escapes.
  const bool escapes = printable(text) != text;
  std::string word = escapes ? "$'" : "'";
  for (const char letter : text) {
    if (escapes && !is_plain(letter)) {
      word += fmt::format("\\x{:02x}", static_cast<unsigned char>(letter));
    } else if (letter == '\'') {
      word += R"('\'')";
    } else {
      word += letter;
    }
  }
  return word + "'";
}

std::string path_word(const std::string& path) {
  if (store::is_url(path)) return shell_word(store::hide_password(path));
  return shell_word(path.starts_with('-') ? "./" + path : path);
}

}  // namespace

std::string dump_arguments(std::span<const std::string> paths, std::optional<uint64_t> job) {
  std::string text;
  if (paths.size() > kPathsShown) {
    text = "PATH...";
  } else {
    for (const std::string& path : paths) text += (text.empty() ? "" : " ") + path_word(path);
  }
  return job ? fmt::format("{} --job {:08x}", text, *job >> 32) : text;
}

std::string next_command(const Report& report, std::string_view arguments) {
  if (report.lull && !report.ended && !report.asked) return fmt::format("hangtrace dump {}", arguments);
  if (report.verdict == Verdict::Healthy || !report.knows(&Knowledge::history)) return {};
  // No two ranks of a longer cycle disagree with each other.
  const bool cycle = report.verdict == Verdict::Deadlock && report.culprit_ranks().size() == 2;
  const bool two_sides =
      report.mismatch && report.mismatch->sides[0].example.label != report.mismatch->sides[1].example.label;
  if (const RankInfo* raised = first_to_raise(report))
    return fmt::format("hangtrace show --rank {} {}", static_cast<int>(raised->label), arguments);
  const RankInfo* lead = report.culprits.size() == 1 ? &report.culprits.front().rank : odd_one_out(report);
  if (two_sides || report.omission || cycle)
    return fmt::format("hangtrace diff {}{}", arguments,
                       lead != nullptr ? fmt::format(" {}", static_cast<int>(lead->label)) : "");
  const auto recorded = std::ranges::find_if(report.culprits, [&](const Culprit& culprit) {
    return culprit.rank.snapshot != nullptr && culprit.rank.snapshot->knows().history &&
           (lead == nullptr || lead == &culprit.rank);
  });
  if (recorded == report.culprits.end() && !report.knows(&Knowledge::stacks))
    return fmt::format("hangtrace show {}", arguments);
  if (recorded == report.culprits.end()) return fmt::format("hangtrace analyze --stacks {}", arguments);
  return fmt::format("hangtrace show --rank {} {}", static_cast<int>(recorded->rank.label), arguments);
}

}  // namespace hangtrace
