#include "tools/inspector/verbs/stragglers/study.h"

#include <fmt/format.h>

#include <utility>

#include "dump/report/words.h"
#include "tools/inspector/verbs/stragglers/lateness.h"
#include "tools/inspector/verbs/stragglers/samples.h"

namespace hangtrace::inspector::stragglers {
namespace {

// With fewer, one of two ranks could be late every time and still not stand out.
constexpr uint64_t kFewestCompared = 12;

DelayFigures figures_of(std::vector<Seconds> delays) {
  if (delays.empty()) return {};
  DelayFigures figures{.times = delays.size(), .worst = std::ranges::max(delays)};
  for (const Seconds delay : delays) figures.total += delay;
  figures.median = median(std::move(delays));
  return figures;
}

LateRank describe(const Report& job, size_t index, const Record& record, const Timings& timings) {
  LateRank rank{&job.ranks[index], record.stands_out(job.ranks.size()), record.compared, record.held_up,
                record.undecided};
  std::vector<Seconds> all;
  for (const auto& [place, delays] : record.late_at) {
    rank.sites.push_back(
        {place.first, timings.sites[place.second], delays.communicator, figures_of(delays.each)});
    all.insert(all.end(), delays.each.begin(), delays.each.end());
  }
  rank.late = figures_of(std::move(all));
  std::ranges::stable_sort(rank.sites, std::greater{}, [](const LateSite& site) { return site.late.total; });
  return rank;
}

std::string several_text(const Study& found) {
  const std::string& host = found.ranks[0].rank->snapshot->host;
  const bool one_host = std::ranges::all_of(found.ranks, [&](const LateRank& rank) {
    return !rank.straggler || rank.rank->snapshot->host == host;
  });
  return fmt::format("{} are late again and again{}", ranks_text(found.stragglers),
                     one_host ? ", all on node " + printable(host) : "");
}

std::pair<Pattern, std::string> conclude(const Study& found, const Lateness& lateness, size_t ranks) {
  if (found.stragglers.size() > 1) return {Pattern::SeveralRanks, several_text(found)};
  if (found.stragglers.size() == 1) {
    const LateRank& rank = found.ranks[0];
    return {Pattern::SameRank, fmt::format("{} was late for {} of its {} collectives, typically by {}",
                                           ranks_text(found.stragglers), rank.late.times, rank.compared,
                                           seconds_text(rank.late.median))};
  }
  if (found.coverage.ranks == 0) return {Pattern::Unknown, "these dumps hold no history"};
  if (found.compared == 0) return {Pattern::Unknown, "no collective can be compared across ranks"};
  const auto judged = std::ranges::count_if(
      lateness.ranks, [](const Record& record) { return record.compared >= kFewestCompared; });
  if (judged == 0) {
    return {Pattern::Unknown,
            fmt::format("too few collectives can be compared to tell: {} in all, and a rank needs {}",
                        found.compared, kFewestCompared)};
  }
  if (std::ranges::any_of(lateness.ranks, [](const Record& record) {
        return record.undecided > record.late() && record.undecided > 2 &&
               record.undecided_share >= kShareThatMatters;
      })) {
    return {Pattern::Unknown,
            "some ranks arrive late, but may only have waited for others in untimed launches"};
  }
  if (std::ranges::any_of(lateness.ranks, &Record::matters)) {
    return {
        Pattern::NoPattern,
        fmt::format("{} of {} collectives had a late rank, but no rank is late more often than chance allows",
                    found.with_a_late_rank, found.compared)};
  }
  if (std::cmp_less(judged, ranks)) {
    return {Pattern::Unknown,
            fmt::format("{} of {} ranks can be judged, and none of those is late by its own doing", judged,
                        ranks)};
  }
  return {Pattern::OnTime,
          fmt::format("in {} collectives, no rank's own delays add up to 1% of the time", found.compared)};
}

std::vector<Gap> gaps_of(const Report& job, const Coverage& seen) {
  std::vector<Gap> gaps;
  const auto launches = [&](std::string_view code, uint64_t count, std::string_view what) {
    if (count != 0) gaps.push_back({code, fmt::format("{} of {} launches {}", count, seen.launches, what)});
  };
  if (job.verdict != Verdict::Healthy) {
    gaps.push_back(
        {"verdict", fmt::format("the job's verdict is {}, and only finished operations count here; "
                                "see hangtrace analyze",
                                name(job.verdict))});
  }
  if (seen.ranks < job.ranks_expected) {
    gaps.push_back(
        {"no-history",
         fmt::format("{} of {} ranks have no history here: heartbeats and logs hold none, so run this "
                     "on their node, or after the job has exited or reported a hang",
                     job.ranks_expected - seen.ranks, job.ranks_expected)});
  }
  launches("no-marks", seen.unmarked,
           "have no GPU marks, and the host's times do not show waiting; run with HANGTRACE_MARKS=all");
  launches("budget", seen.over_budget, "were not timed; HANGTRACE_MARKS=all times every one");
  launches(
      "no-closing-kernel", seen.half_marked,
      "were not timed although HANGTRACE_MARKS=all; before sm_90, a low CUDA_DEVICE_MAX_CONNECTIONS rules "
      "that out");
  launches("several-streams", seen.on_several_streams,
           "are groups on several streams or GPUs, which no setting times");
  launches(
      "point-to-point", seen.point_to_point,
      "are sends and receives, where waiting may be by design; they can excuse a rank but not blame one");
  if (seen.ranks_with_graphs != 0) {
    gaps.push_back(
        {"graphs", fmt::format("{} ranks use CUDA graphs, whose replays are not timed; run without "
                               "graphs to judge them",
                               seen.ranks_with_graphs)});
  }
  launches("oldest-dropped", seen.dropped, "were left out, the oldest first, to bound the memory");
  return gaps;
}

}  // namespace

std::string_view call_name(Call call) {
  return call == Call::Recv ? "SendRecv" : call == Call::Unknown ? "group" : traits(call).name;
}

std::string seconds_text(Seconds time) {
  const double seconds = time.count();
  if (seconds >= 999.5) return fmt::format("{:.0f} s", seconds);
  if (seconds >= 0.9995) return fmt::format("{:.3g} s", seconds);
  return seconds >= 0.9995e-3 ? fmt::format("{:.3g} ms", seconds * 1e3)
                              : fmt::format("{:.3g} us", seconds * 1e6);
}

Study study(const Report& job, Timings& timings, Seconds threshold) {
  const Lateness lateness = find_lateness(timings, job.ranks.size(), threshold);
  Study found{.meetings = std::max(lateness.meetings, lateness.compared),
              .compared = lateness.compared,
              .with_a_late_rank = lateness.with_a_late_rank,
              .coverage = timings.coverage,
              .bandwidths = find_bandwidths(timings),
              .gaps = gaps_of(job, timings.coverage)};
  for (size_t i = 0; i < job.ranks.size(); ++i) {
    const Record& record = lateness.ranks[i];
    if (record.late() + record.held_up + record.undecided == 0) continue;
    found.ranks.push_back(describe(job, i, record, timings));
    if (found.ranks.back().straggler) found.stragglers.push_back(job.ranks[i].label);
  }
  std::ranges::stable_sort(found.ranks, std::greater{}, [](const LateRank& rank) {
    return std::tuple(rank.straggler, rank.late.total, rank.undecided, rank.held_up);
  });
  std::tie(found.pattern, found.summary) = conclude(found, lateness, job.ranks_expected);
  return found;
}

}  // namespace hangtrace::inspector::stragglers
