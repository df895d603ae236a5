#include "tools/inspector/verbs/export/wait_map.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <unordered_map>
#include <unordered_set>

#include "dump/report/places.h"
#include "dump/report/threads.h"
#include "dump/report/words.h"
#include "tools/inspector/verbs/export/subjects.h"
#include "tools/inspector/verbs/export/wait_groups.h"

namespace hangtrace::inspector {
namespace {

constexpr size_t kLastColumn = 4;  // it holds all that is further from an end
constexpr size_t kBoxesPerColumn = 3;
constexpr size_t kCycleColumns = 4;

using Members = std::vector<size_t>;  // groups

void sort_unique(std::vector<GlobalRank>& ranks) {
  std::ranges::sort(ranks);
  ranks.erase(std::ranges::unique(ranks).begin(), ranks.end());
}

// Their numbers if those are brief, and otherwise how many they are.
std::string brief(const std::vector<GlobalRank>& ranks) {
  constexpr size_t kLongest = 30;
  const std::string text = ranks_text(ranks);
  return text.size() <= kLongest ? text : fmt::format("{} ranks", ranks.size());
}

std::string needed_text(const std::vector<GlobalRank>& needed, size_t unheard) {
  std::string known = needed.empty() ? "" : brief(needed);
  if (unheard == 0) return known;
  return fmt::format("{}{}{} with no record", known, known.empty() ? "" : " and ",
                     unheard == 1 ? "a member" : "members");
}

class Mapper {
 public:
  explicit Mapper(const Report& report) : report_(report), cycle_(report.verdict == Verdict::Deadlock) {
    // The culprits of a mismatch are not where a later hang ends.
    if (!report.mismatch && !cycle_) note_ends(report.culprits, "culprit");
    if (!cycle_) note_ends(report.others, "suspect");
    groups_ = group_waits(report, ends_);
    map_.awaited.resize(report.waits.size());
    for (const WaitGroup& group : groups_) {
      const std::string text = needed_text(group.needed, group.unheard);
      for (const size_t wait : group.waits) map_.awaited[wait] = text;
    }
    leave_out_queued();
    leave_out_ends();
    for (size_t i = 0; i < groups_.size(); ++i) {
      for (const size_t wait : groups_[i].waits) waits_in_[label(wait)].push_back(i);
    }
    box_of_.resize(groups_.size());
  }

  WaitMap make() && {
    // Ranks that disagree are all in the operation, and wait for nobody.
    if (groups_.empty() || (report_.mismatch && !report_.mismatch->finished)) {
      map_.boxes.clear();
    } else if (cycle_) {
      fold_cycle();
    } else {
      fold_towards_ends();
    }
    return std::move(map_);
  }

 private:
  [[nodiscard]] GlobalRank label(size_t wait) const { return report_.waits[wait].rank.label; }

  void note_ends(const std::vector<Culprit>& ends, std::string_view kind) {
    std::map<std::pair<Cause, bool>, std::vector<const RankInfo*>> alike;
    for (const Culprit& end : ends) {
      if (end.rank.label != GlobalRank::Unnamed && ends_.try_emplace(end.rank.label, end.cause).second)
        alike[{end.cause, end.rank.snapshot == nullptr}].push_back(&end.rank);
    }
    for (const auto& [key, ranks] : alike) {
      WaitMap::Box box{.kind = kind, .what = std::string(cause_text({*ranks.front(), key.first}))};
      for (const RankInfo* rank : ranks) {
        box.ranks.push_back(rank->label);
        end_box_[rank->label] = map_.boxes.size();
      }
      sort_unique(box.ranks);
      box.who = brief(box.ranks);
      const RankInfo& first = *ranks.front();
      if (first.snapshot == nullptr) {
        box.details.emplace_back("no record: never called NCCL, or cannot be seen from here");
        unheard_box_ = map_.boxes.size();
      } else if (ranks.size() == 1 && first.snapshot->knows().process) {
        box.details.push_back(
            "node " + printable(first.snapshot->host) +
            (first.device >= 0 ? fmt::format(", {} {}", device_word(*first.snapshot), first.device) : ""));
        for (const Thread* thread : telling_threads(first))
          box.details.push_back(thread_text(*first.snapshot->detail, *thread));
      }
      map_.boxes.push_back(std::move(box));
    }
  }

  // What a rank has queued behind the operation that it is in says nothing about why it waits.
  void leave_out_queued() {
    const auto is_queued = [&](size_t wait) { return report_.waits[wait].operation.gpu == GpuState::Queued; };
    std::unordered_set<GlobalRank> occupied;
    for (size_t wait = 0; wait < report_.waits.size(); ++wait) {
      if (report_.waits[wait].operation.gpu == GpuState::Reached) occupied.insert(label(wait));
    }
    const auto is_behind = [&](size_t wait) { return is_queued(wait) && occupied.contains(label(wait)); };
    for (WaitGroup& group : groups_) {
      if (!group.link || !std::ranges::all_of(group.waits, is_behind)) std::erase_if(group.waits, is_behind);
    }
    std::erase_if(groups_, [](const WaitGroup& group) { return group.waits.empty(); });
  }

  // An end has its own box. Its waits stay only where nobody else waits.
  void leave_out_ends() {
    const auto is_end = [&](size_t wait) { return ends_.contains(label(wait)); };
    const auto only_ends = [&](const WaitGroup& one) { return std::ranges::all_of(one.waits, is_end); };
    if (std::ranges::all_of(groups_, only_ends)) return;
    std::erase_if(groups_, only_ends);
    for (WaitGroup& group : groups_) std::erase_if(group.waits, is_end);
  }

  void add_box(const Members& members, size_t column, std::string_view kind) {
    WaitMap::Box box{.kind = kind, .column = column};
    const RankOperation* example = groups_[members.front()].example;
    std::vector<GlobalRank> needed;
    size_t unheard = 0;
    Duration waited{};
    bool alike = true;
    for (const size_t member : members) {
      const WaitGroup& group = groups_[member];
      box_of_[member] = map_.boxes.size();
      for (const size_t wait : group.waits) {
        box.ranks.push_back(label(wait));
        waited = std::max(waited, report_.waits[wait].operation.waited);
      }
      needed.insert(needed.end(), group.needed.begin(), group.needed.end());
      unheard += group.unheard;
      alike = alike && group.example->operation.arguments.call == example->operation.arguments.call;
      if (group.link) example = group.example;
    }
    sort_unique(box.ranks);
    sort_unique(needed);
    box.who = brief(box.ranks);
    const std::string site = site_text(*example->rank.snapshot, example->operation.site);
    if (members.size() == 1) {
      box.what = "in " + operation_name(example->operation);
      box.details = {arguments_text(example->operation.arguments), communicator_text(*example),
                     site.empty() ? "" : "at " + site};
    } else {
      const std::string call(alike ? traits(example->operation.arguments.call).name : "other");
      box.what = fmt::format("in {} {} operations", members.size(), call);
      if (alike && !site.empty()) box.details.push_back("one of them at " + site);
    }
    const std::string whom = needed_text(needed, unheard);
    const std::string how_long =
        !report_.knows(&Knowledge::ages)
            ? "waiting"
            : fmt::format("waited {}{}", members.size() > 1 ? "up to " : "", duration_text(waited));
    box.details.push_back(how_long + (whom.empty() ? "" : " for " + whom));
    std::erase(box.details, "");
    map_.boxes.push_back(std::move(box));
  }

  // By group, how many steps it is from an end, up to kLastColumn.
  [[nodiscard]] std::vector<size_t> columns() const {
    std::vector<size_t> column(groups_.size(), kLastColumn);
    std::unordered_map<GlobalRank, Members> needed_by;
    std::deque<size_t> queue;
    for (size_t i = 0; i < groups_.size(); ++i) {
      const WaitGroup& group = groups_[i];
      for (const GlobalRank rank : group.needed) needed_by[rank].push_back(i);
      if (group.unheard != 0 || group.needed.empty() ||
          std::ranges::any_of(group.needed, [&](GlobalRank rank) { return ends_.contains(rank); })) {
        column[i] = 1;
        queue.push_back(i);
      }
    }
    for (; !queue.empty(); queue.pop_front()) {
      for (const size_t wait : groups_[queue.front()].waits) {
        for (const size_t next : needed_by[label(wait)]) {
          if (column[next] <= column[queue.front()] + 1) continue;
          column[next] = column[queue.front()] + 1;
          queue.push_back(next);
        }
      }
    }
    return column;
  }

  // Too many for a box each are merged by call, and the rarest calls with each other.
  [[nodiscard]] std::vector<Members> share_out(const Members& all, size_t room) const {
    std::map<size_t, Members> by_key;
    for (const size_t member : all) {
      const Call call = groups_[member].example->operation.arguments.call;
      by_key[all.size() <= room ? member : static_cast<size_t>(call)].push_back(member);
    }
    std::vector<Members> shares;
    shares.reserve(by_key.size());
    for (auto& [key, members] : by_key) shares.push_back(std::move(members));
    std::ranges::stable_sort(shares, std::greater{}, &Members::size);
    for (; shares.size() > room; shares.pop_back())
      std::ranges::copy(shares.back(), std::back_inserter(shares[room - 1]));
    return shares;
  }

  size_t box_for(std::optional<size_t>& number, WaitMap::Box box) {
    if (!number) {
      number = map_.boxes.size();
      map_.boxes.push_back(std::move(box));
    }
    return *number;
  }

  void fold_towards_ends() {
    const std::vector<size_t> column = columns();
    std::map<size_t, Members> by_column;
    for (size_t i = 0; i < groups_.size(); ++i) by_column[column[i]].push_back(i);
    for (const auto& [number, all] : by_column) {
      for (const Members& members : share_out(all, kBoxesPerColumn)) add_box(members, number, "waiting");
    }
    std::optional<size_t> nobody;
    for (size_t i = 0; i < groups_.size(); ++i) {
      const WaitGroup& group = groups_[i];
      const auto point_at = [&](size_t box) { map_.arrows.emplace(box_of_[i], box); };
      if (group.unheard != 0) {
        const std::vector<GlobalRank> ranks =
            unheard_box_ ? std::vector<GlobalRank>() : unheard_ranks(report_);
        point_at(box_for(unheard_box_, {"unheard", 0, ranks, ranks.empty() ? "some members" : brief(ranks),
                                        "left no record here"}));
      } else if (group.needed.empty() && report_.verdict == Verdict::Transport && !report_.culprits.empty()) {
        point_at(end_box_.at(report_.culprits.front().rank.label));
      } else if (group.needed.empty()) {
        point_at(box_for(nobody, {"nobody", 0, {}, "no rank", "is seen to hold it up"}));
      }
      for (const GlobalRank rank : group.needed) {
        if (const auto end = end_box_.find(rank); end != end_box_.end()) point_at(end->second);
        for (const size_t next : waits_in_[rank]) {
          if (column[next] + 1 == column[i]) point_at(box_of_[next]);
        }
      }
    }
  }

  void fold_cycle() {
    Members ring;
    Members rest;
    for (size_t i = 0; i < groups_.size(); ++i) (groups_[i].link ? ring : rest).push_back(i);
    std::ranges::sort(ring, {}, [&](size_t member) { return groups_[member].link; });
    const size_t count = std::min(ring.size(), kCycleColumns);
    // A long cycle keeps its first steps and its last, and the others share the box between them.
    for (size_t box = 0, next = 0; box < count; ++box) {
      const size_t taken = box + 2 == count ? ring.size() - count + 1 : 1;
      add_box({ring.begin() + next, ring.begin() + next + taken}, count - 1 - box, "culprit");
      map_.arrows.emplace(box, (box + 1) % count);
      next += taken;
    }
    if (rest.empty()) return;
    const std::vector<GlobalRank> culprits = report_.culprit_ranks();
    const auto is_blamed = [&](size_t member) {
      return std::ranges::all_of(groups_[member].waits, [&](size_t wait) {
        return std::ranges::binary_search(culprits, label(wait));
      });
    };
    add_box(rest, count, std::ranges::all_of(rest, is_blamed) ? "culprit" : "waiting");
    size_t nearest = count;
    for (const size_t member : rest) {
      for (const GlobalRank rank : groups_[member].needed) {
        for (const size_t next : waits_in_[rank]) nearest = std::min(nearest, box_of_[next]);
      }
    }
    if (nearest != count) map_.arrows.emplace(count, nearest);
  }

  const Report& report_;
  bool cycle_;
  std::map<GlobalRank, Cause> ends_;
  std::vector<WaitGroup> groups_;
  std::unordered_map<GlobalRank, Members> waits_in_;
  std::unordered_map<GlobalRank, size_t> end_box_;
  std::optional<size_t> unheard_box_;
  std::vector<size_t> box_of_;  // by group
  WaitMap map_;
};

}  // namespace

WaitMap make_wait_map(const Report& report) { return Mapper(report).make(); }

}  // namespace hangtrace::inspector
