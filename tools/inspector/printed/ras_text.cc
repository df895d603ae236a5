// The text names only the communicators whose members differ, and in those only the members that are few.
#include "tools/inspector/printed/ras.h"

namespace hangtrace::printed {
namespace {

constexpr int kIdleLines = 12;
constexpr size_t kMaxListed = 4096;  // groups, communicators, and the counts of one section

// By ncclResult_t, from 1.
constexpr std::string_view kRasErrors[] = {"Unhandled CUDA error", "System error",  "Internal error",
                                           "Invalid argument",     "Invalid usage", "Remote process error"};

uint8_t error_in(std::string_view line) {
  const auto* error =
      std::ranges::find_if(kRasErrors, [&](std::string_view words) { return has(line, words); });
  return static_cast<uint8_t>(error != std::end(kRasErrors) ? error - kRasErrors + 1 : 0);
}

// The words that end the line, last first.
std::vector<std::string_view> last_words(std::string_view line, size_t count) {
  std::vector<std::string_view> words;
  for (size_t end = 0; words.size() < count && (end = line.find_last_not_of(' ') + 1) != 0;) {
    const size_t begin = line.rfind(' ', end - 1) + 1;
    words.push_back(line.substr(begin, end - begin));
    line = line.substr(0, begin);
  }
  return words;
}

uint64_t count_before(std::string_view line, std::string_view words) {
  const std::vector<std::string_view> before = last_words(line.substr(0, line.find(words)), 1);
  return before.empty() ? 0 : count_in(before[0]);
}

}  // namespace

// Its columns end in the ranks of each communicator, those of the whole group, the status and the errors. Ray
// may add a remark.
void RasText::read_group(std::string_view line) {
  const std::vector<std::string_view> words = last_words(line.substr(0, line.find(" [repeated ")), 4);
  if (words.size() < 4 || number(words[1]) || rank_in(words[2]) <= 0 || rank_in(words[3]) <= 0 ||
      sizes_.size() == kMaxListed)
    return;
  sizes_.push_back(rank_in(words[3]));
  status_->ranks = std::max({status_->ranks, sizes_.back(), rank_in(words[2])});
  lines_left_ = kIdleLines;
}

// As in "#0-0 (27a079b828ff1a75) MISMATCH".
void RasText::read_heading(std::string_view line) {
  end_section();
  current_.reset();
  std::vector<RasCommunicator>& all = status_->communicators;
  const uint64_t group = count_in(after_last(line, "#"));
  const uint64_t id = hexadecimal(after_last(line, "("));
  if (group >= sizes_.size() || all.size() == kMaxListed) return;
  current_ = static_cast<size_t>(std::ranges::find(all, id, &RasCommunicator::id) - all.begin());
  if (current_ == all.size()) all.push_back({id, sizes_[group], {}, RasMember{}});
  section_ = has(line, ") INCOMPLETE") ? Section::Silent
             : has(line, ") ERROR")    ? Section::Errors
                                       : Section::Other;
}

void RasText::read_member(std::string_view line) {
  RasCommunicator& communicator = status_->communicators[*current_];
  const int32_t place = rank_in(after(line, " Rank "));
  if (place < 0 || place >= communicator.size) return;
  RasMember& member =
      communicator.named.try_emplace(place, communicator.unnamed.value_or(RasMember{})).first->second;
  member.host = up_to(after(line, " on node "), " ");
  member.pid = static_cast<uint32_t>(count_in(after(line, " by process ")));
  member.device = rank_in(after(line, "-- GPU "));
  listed_.insert(place);
  const bool stands_alone = !has(line, " Rank " + std::to_string(place) + " -- ");
  if (!stands_alone && !tallies_.empty())
    tallies_.back().ranks -= std::min<uint64_t>(tallies_.back().ranks, 1);
  if (section_ == Section::Silent) {
    member.fate = dead_.contains({member.host, member.pid}) ? Account::Fate::Dead : Account::Fate::Silent;
  } else if (section_ == Section::Counts) {
    member.counts[call_] =
        stands_alone || tallies_.empty() ? count_in(after(line, "operation ")) : tallies_.back().launched;
  } else if (section_ == Section::Errors) {
    member.error = stands_alone ? error_in(line) : error_;
  }
}

// The members that were not named have the one count that is left.
void RasText::end_section() {
  std::erase_if(tallies_, [](const Tally& tally) { return tally.ranks == 0; });
  if (current_ && section_ != Section::Other) {
    RasCommunicator& communicator = status_->communicators[*current_];
    const auto silent = static_cast<uint64_t>(std::ranges::count_if(
        communicator.named, [](const auto& member) { return member.second.fate != Account::Fate::Alive; }));
    const bool adds_up = tallies_.size() == 1 && tallies_[0].ranks + listed_.size() + silent ==
                                                     static_cast<uint64_t>(communicator.size);
    const auto settle = [&](RasMember& member) {
      if (section_ == Section::Counts && adds_up) {
        member.counts[call_] = tallies_[0].launched;
      } else if (section_ != Section::Silent || !tallies_.empty()) {
        member.counted = false;
      }
    };
    for (auto& [place, member] : communicator.named) {
      if (section_ != Section::Counts || !listed_.contains(place)) settle(member);
    }
    if (communicator.unnamed) settle(*communicator.unnamed);
  }
  section_ = Section::Other;
  tallies_.clear();
  listed_.clear();
}

void RasText::read(std::string_view line) {
  if (may_want(line)) {
    *this = {};
    status_ = RasStatus{.is_text = true};
    section_ = Section::Groups;
  } else if (lines_left_ == 0) {
    return;
  } else if (has(line, ") MISMATCH") || has(line, ") INCOMPLETE") || has(line, ") ERROR")) {
    read_heading(line);
  } else if (has(line, "considered dead")) {
    section_ = Section::Dead;
  } else if (has(line, " Process ") && has(line, " managing GPU")) {
    if (section_ == Section::Dead && dead_.size() < kMaxRanks)
      dead_.emplace(up_to(after(line, " on node "), " "), count_in(after(line, " Process ")));
  } else if (current_ && has(line, "ranks have different ")) {
    end_section();
    section_ = has(line, "different status") ? Section::States : Section::Counts;
    call_ = ras_index(up_to(after(line, "different "), " "));
  } else if (current_ && has(line, " Rank ") && has(line, " -- ")) {
    read_member(line);
  } else if (has(line, " ranks reported ")) {
    error_ = error_in(line);
  } else if (current_ && has(line, " ranks have ") && tallies_.size() < kMaxListed) {
    tallies_.push_back({count_in(after(line, "operation ")), count_before(line, " ranks have ")});
  } else if (section_ == Section::Silent && has(line, "data from ") && tallies_.empty()) {
    tallies_.push_back({0, count_in(after(line, "data from "))});
  } else {
    --lines_left_;
    if (has(line, "======")) end_section();
    if (section_ == Section::Groups) read_group(line);
    return;
  }
  lines_left_ = kIdleLines;
}

std::optional<RasStatus> RasText::finish() && {
  end_section();
  return status_ && status_->ranks != 0 ? std::move(status_) : std::nullopt;
}

}  // namespace hangtrace::printed
