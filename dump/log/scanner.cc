#include "dump/log/scanner.h"

#include <algorithm>

#include "dump/format/codec.h"
#include "dump/format/summary.h"
#include "dump/log/code.h"
#include "dump/log/lines.h"

namespace hangtrace {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr size_t kMaxProcessText = 128;
constexpr size_t kMaxUnread = size_t{1} << 18;

}  // namespace

void LogScanner::feed(std::string_view bytes) {
  plain_.append(bytes, text_);
  if (text_.size() >= 2 * kMaxCodeSize) scan(false);
}

// What starts near the end waits for the rest of it.
void LogScanner::scan(bool at_end) {
  const std::string_view text = text_;
  const size_t end = at_end ? text.size() : text.size() - kMaxCodeSize;
  size_t words = search_from(text, kLineOpening, 0);
  size_t code = search_from(text, kCodeOpening, 0);
  while (std::min(words, code) < end) {
    if (words < code) {
      read_words(text.substr(words + kLineOpening.size(), kMaxProcessText));
      words = search_from(text, kLineOpening, words + 1);
    } else {
      read_code(text.substr(code, kMaxCodeSize));
      code = search_from(text, kCodeOpening, code + 1);
    }
  }
  text_.erase(0, end);
}

void LogScanner::read_words(std::string_view text) {
  const bool stuck = text.starts_with(kStuck);
  if (!stuck && !text.starts_with(kIdle) && !text.starts_with(kResumed)) return;
  text.remove_prefix(text.find(' ') + 1);
  if (!text.starts_with("rank ")) return;
  ++words_;
  text = text.substr(0, text.find_first_of("\r\n"));
  const size_t open = text.find('(');
  const size_t close = text.find(')', open);
  if (unread_.size() < kMaxUnread)
    unread_[std::string(close != kNone ? text.substr(open, close + 1 - open) : "")] = stuck;
}

void LogScanner::read_code(std::string_view text) {
  const size_t colon = text.find_first_not_of("0123456789", kCodeOpening.size());
  if (colon == kCodeOpening.size() || colon == kNone || text[colon] != ':') return;
  ++codes_;
  if (!is_known_version(text)) {
    ++too_new_;
    return;
  }
  try {
    Snapshot snapshot = from_code(text.substr(0, text.find(kCodeClosing) + 1));
    ++read_;
    // Logs may have been joined in any order.
    Snapshot& latest = latest_[snapshot.instance];
    unread_.erase(process_text(snapshot));
    instances_[process_text(snapshot)] = snapshot.instance;
    if (snapshot.pulse >= latest.pulse) latest = std::move(snapshot);
  } catch (const FormatError&) {  // NOLINT(bugprone-empty-catch): it is counted as not read.
  }
}

Log LogScanner::finish() && {
  scan(true);
  Log log{.damaged = std::max(words_, codes_) - read_ - too_new_, .too_new = too_new_};
  if (log.damaged + log.too_new == 0) unread_.clear();
  // Whatever a process's last line said, its earlier ones no longer stand.
  for (const auto& [process, stuck] : unread_) {
    log.lost_a_wait = log.lost_a_wait || stuck;
    if (const auto known = instances_.find(process); known != instances_.end())
      forget_positions(latest_[known->second]);
  }
  log.snapshots.reserve(latest_.size());
  for (auto& [instance, snapshot] : latest_) log.snapshots.push_back(std::move(snapshot));
  return log;
}

}  // namespace hangtrace
