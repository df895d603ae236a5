#include "tools/inspector/history/choice.h"

#include <fmt/format.h>

#include <algorithm>

#include "dump/report/words.h"
#include "tools/inspector/terminal/refusal.h"

namespace hangtrace::inspector::history {
namespace {

class Chooser {
 public:
  Chooser(const Report& report, std::span<const int32_t> wanted,
          const std::optional<std::string>& communicator)
      : report_(report), job_(reported_job(report)) {
    for (const int32_t label : wanted) offer(find_rank(job_, report, GlobalRank{label}), "", true);
    if (ranks_.size() < wanted.size()) throw Refusal("give two different ranks");
    if (!communicator) return;
    if (wanted.empty()) choose_first();
    communicator_ = find_communicator(job_, *communicator, ranks_.front());
    if (wanted.empty()) {
      ranks_.clear();
      choice_ = {};
    }
    for (const uint32_t rank : ranks_) require_member(job_, rank, *communicator_);
  }

  Choice choose(size_t count) && {
    if (ranks_.empty()) choose_first();
    room_ = count;
    if (ranks_.size() < count) choose_second();
    if (ranks_.size() < count) {
      throw Refusal(fmt::format("only {} is heard from{}, so there is nothing to compare; try hangtrace show",
                                rank_name(choice_.ranks[0].label),
                                communicator_ ? " in that communicator" : ""));
    }
    return std::move(choice_);
  }

 private:
  // The first offers that fit are taken.
  void offer(uint32_t rank, std::string_view reason, bool asked_for = false) {
    if ((ranks_.size() >= room_ && !asked_for) || std::ranges::count(ranks_, rank) != 0) return;
    if (communicator_ && !is_member(job_, rank, *communicator_)) return;
    ranks_.push_back(rank);
    choice_.ranks.push_back(key_of(job_.info(rank)));
    choice_.reasons.push_back(reason);
  }

  void offer(GlobalRank label, std::string_view reason) {
    if (ranks_.size() < room_ && job_.rank_labelled(label)) offer(find_rank(job_, report_, label), reason);
  }

  void choose_first() {
    const std::vector<GlobalRank> culprits = report_.culprit_ranks();
    for (const GlobalRank label : culprits) {
      offer(label, culprits.size() == 1        ? "the culprit"
                   : label == culprits.front() ? "the first culprit"
                                               : "a culprit");
    }
    if (report_.mismatch)
      offer(report_.mismatch->sides.back().example.label, "on the smaller side of the mismatch");
    for (const Culprit& end : report_.others) offer(end.rank.label, "where the wait ends");
    const bool unrecorded = !culprits.empty() && !communicator_;
    for (const RankOperation& wait : report_.waits)
      offer(wait.rank.label, unrecorded ? "which has waited longest, as no culprit left a record"
                                        : "which has waited longest");
    if (report_.earlier) {
      for (const GlobalRank label : report_.earlier->second) offer(label, "which an earlier report named");
    }
    for (const uint32_t rank : job_.by_label)
      offer(rank, communicator_ ? "the lowest member" : "the lowest rank");
  }

  void choose_second() {
    const GlobalRank first = choice_.ranks[0].label;
    const auto has_first = [&](const std::vector<GlobalRank>& ranks) {
      return std::ranges::binary_search(ranks, first);
    };
    if (report_.mismatch) {
      const std::vector<Side>& sides = report_.mismatch->sides;
      for (const Side& side : sides) {
        const bool majority = &side == sides.data() && side.ranks.size() > sides[1].ranks.size();
        if (!has_first(side.ranks))
          offer(side.example.label, majority ? "one of the majority" : "on the other side");
      }
    }
    // In a cycle, the rank that it waits for; at the end of a chain, one that waits for it.
    for (const Link& link : report_.chain) {
      if (!has_first(link.ranks)) continue;
      for (const GlobalRank label : link.absent) offer(label, "which it waits for");
    }
    for (const Link& link : report_.chain) {
      if (has_first(link.absent)) offer(link.example.rank.label, "which waits for it");
    }
    for (const Link& link : report_.chain) {
      if (!has_first(link.ranks)) continue;
      for (const GlobalRank label : link.ranks) offer(label, "which is in the same operation");
    }
    if (ranks_.size() < room_) offer_closest_peer();
    for (const uint32_t rank : job_.by_label) offer(rank, "the lowest other rank");
  }

  // The more communicators they share, the more there is to compare.
  void offer_closest_peer() {
    std::vector<size_t> shared(job_.ranks.size());
    for (const uint32_t membership : memberships_of(job_, ranks_[0])) {
      const uint32_t index = job_.process_of(ranks_[0]).communicator_of[membership];
      if (communicator_.value_or(index) != index) continue;
      for (const Job::Member& member : job_.communicators[index].members) ++shared[member.rank];
    }
    shared[ranks_[0]] = 0;
    const std::vector<GlobalRank> culprits = report_.culprit_ranks();
    const uint32_t closest = std::ranges::max(job_.by_label, {}, [&](uint32_t rank) {
      return std::tuple(shared[rank] != 0, !std::ranges::binary_search(culprits, job_.ranks[rank].label),
                        shared[rank]);
    });
    if (shared[closest] != 0) offer(closest, "a peer");
  }

  const Report& report_;
  const Job job_;
  std::optional<uint32_t> communicator_;
  size_t room_ = 1;
  std::vector<uint32_t> ranks_;
  Choice choice_;
};

}  // namespace

Choice choose_rank(const Report& report, std::optional<int32_t> wanted,
                   const std::optional<std::string>& communicator) {
  return Chooser(report, wanted ? std::vector{*wanted} : std::vector<int32_t>(), communicator).choose(1);
}

Choice choose_pair(const Report& report, std::span<const int32_t> wanted,
                   const std::optional<std::string>& communicator) {
  return Chooser(report, wanted, communicator).choose(2);
}

}  // namespace hangtrace::inspector::history
