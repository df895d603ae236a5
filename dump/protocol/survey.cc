#include "dump/protocol/survey.h"

#include "dump/format/names.h"

namespace hangtrace {
namespace {

constexpr int64_t kSmallBatch = 8;
constexpr size_t kLargestBatch = 512;
constexpr size_t kDetailsAtOnce = 4;  // each has a node's histories

}  // namespace

void Survey::begin(Kind kind, Time now, uint32_t round) {
  stage_ = Stage::Search;
  kind_ = kind;
  round_ = round;
  began_ = now;
  queue_.clear();
  read_.clear();
}

void Survey::begin_details(std::vector<std::string> names, Time now) {
  begin(Kind::Details, now);
  stage_ = Stage::Reading;
  queue_.assign(names.begin(), names.end());
}

bool Survey::take_results(Input& in) {
  Results& results = in.results;
  for (size_t i = 0; i < std::min(asked_.size(), results.dumps.size()); ++i) {
    if (!results.dumps[i]) continue;
    want_ == Want::Detail ? roster_.take_detail(std::move(*results.dumps[i]))
                          : roster_.take(asked_[i], std::move(*results.dumps[i]), in.now);
  }
  if (!asked_.empty() && want_ == Want::State) {
    const Duration each = std::max(
        (in.now - asked_at_) / static_cast<int64_t>(std::max(asked_.size(), results.calls)), Duration(1));
    // Where every call is slow, the other duties would leave time for only one file after each.
    const auto fit = static_cast<size_t>(
        std::max(periods_.batch / each, std::min(periods_.longest_batch / each, kSmallBatch)));
    batch_ = std::clamp<size_t>(fit, 1, std::min(kSmallBatch * batch_, kLargestBatch));
  }
  asked_.clear();
  if (!results.gathered.empty() && !(is_under_way() && kind_ == Kind::Details))
    roster_.take_node(in, std::move(results.gathered));

  if (stage_ == Stage::Searching) {
    stage_ = Stage::Reading;
    if (results.names) roster_.take_names(*results.names);
    for (std::string& name : kind_ == Kind::Saved
                                 ? roster_.saved_to_read(round_)
                                 : roster_.heartbeats_to_read(in.now, kind_ == Kind::Everything)) {
      if (read_.insert(name).second) queue_.push_back(std::move(name));
    }
  }
  if (stage_ != Stage::Reading || !queue_.empty()) return false;
  const bool heartbeats = kind_ <= Kind::Everything;
  if (heartbeats) roster_.finish_pass(began_);
  // New processes may have homes and communicators that lead to more.
  stage_ = heartbeats && roster_.size() > known_ ? Stage::Search : Stage::Idle;
  return stage_ == Stage::Idle;
}

void Survey::ask(const Input& in, Errands& errands) {
  const bool details = is_under_way() && kind_ == Kind::Details;
  if (stage_ == Stage::Search) {
    stage_ = Stage::Searching;
    known_ = roster_.size();
    errands.search = roster_.search(in);
    std::ranges::copy(roster_.links_to_make(), std::back_inserter(errands.links));
    errands.gather = true;
  }
  if (!urgent_.empty() && !details) {
    if (urgent_ != in.dump_name && urgent_.ends_with(kDumpSuffix)) asked_.push_back(urgent_);
    urgent_.clear();
    errands.gather = true;
  }
  while (!queue_.empty() && asked_.size() < (details ? kDetailsAtOnce : batch_)) {
    asked_.push_back(std::move(queue_.front()));
    queue_.pop_front();
  }
  // After a long pass, what was gathered at its start is old.
  if (!details && !asked_.empty() && queue_.empty() && in.now - began_ > periods_.batch)
    errands.gather = true;
  errands.dumps = asked_;
  errands.want = want_ = details ? Want::Detail : Want::State;
  asked_at_ = in.now;
}

}  // namespace hangtrace
