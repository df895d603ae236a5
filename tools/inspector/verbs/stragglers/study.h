// Step three: what the timings say about a job, and what they cannot.
#pragma once

#include "tools/inspector/verbs/stragglers/bandwidth.h"
#include "tools/inspector/verbs/stragglers/timings.h"

namespace hangtrace::inspector::stragglers {

enum class Pattern : uint8_t { SameRank, SeveralRanks, NoPattern, OnTime, Unknown };

constexpr std::string_view name(Pattern pattern) noexcept {
  constexpr std::string_view kNames[] = {"same-rank", "several-ranks", "no-pattern", "on-time", "unknown"};
  return kNames[static_cast<size_t>(pattern)];
}

struct DelayFigures {
  size_t times = 0;
  Seconds median{};
  Seconds worst{};
  Seconds total{};
};

struct LateSite {
  Call call = Call::Unknown;
  std::string site;
  uint64_t communicator = 0;  // that of the worst delay
  DelayFigures late;
};

struct LateRank {
  const RankInfo* rank = nullptr;
  bool straggler = false;
  uint32_t compared = 0;
  uint32_t held_up = 0;
  uint32_t undecided = 0;
  DelayFigures late;
  std::vector<LateSite> sites;  // the most delay first
};

// Something that could not be told.
struct Gap {
  std::string_view code;
  std::string text;
};

struct Study {
  Pattern pattern = Pattern::Unknown;
  std::string summary;
  std::vector<GlobalRank> stragglers;  // ascending
  std::vector<LateRank> ranks;         // those that were ever late: stragglers first, then the most delay
  uint64_t meetings = 0;
  uint64_t compared = 0;
  uint64_t with_a_late_rank = 0;
  Coverage coverage;
  std::vector<Bandwidth> bandwidths;
  std::vector<Gap> gaps;
};

// It points into `job`.
Study study(const Report& job, Timings& timings, Seconds threshold);

// As in a Kind: "SendRecv" for Recv, and "group" for Unknown.
std::string_view call_name(Call call);
// Three figures: "1.25 ms".
std::string seconds_text(Seconds time);

}  // namespace hangtrace::inspector::stragglers
