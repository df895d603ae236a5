#include "dump/report/transport.h"

#include <fmt/format.h>

#include <ranges>

#include "dump/analysis/history.h"
#include "dump/report/differences.h"
#include "dump/report/operations.h"
#include "dump/report/sources.h"
#include "dump/report/words.h"

namespace hangtrace {
namespace {

using Finding = Network::Finding;

constexpr size_t kHopsShown = 4;
constexpr size_t kDifferencesShown = 5;
constexpr size_t kValuesShown = 4;

// Empty where nothing in the user's hands stood in the way.
std::string_view why_links_are_unseen(const Report& report) {
  const auto any = [&](Counting counting) {
    return std::ranges::any_of(report.ranks,
                               [&](const RankInfo& rank) { return rank.snapshot->counting == counting; });
  };
  return any(Counting::SlotTaken) ? "another profiler plugin has NCCL's one slot"
         : any(Counting::Off)     ? "HANGTRACE_LINKS is off, or NCCL_PROFILER_PLUGIN is none"
                                  : "";
}

void add_link_rows(const Report& report, std::vector<ReportRow>& rows) {
  const Network& network = report.network;
  for (const Hop& hop : network.hops | std::views::take(kHopsShown)) {
    rows.push_back({&hop == network.hops.data() ? "link" : "",
                    fmt::format("{} to {}, {}", end_text(hop.from), end_text(hop.to), loss_text(hop)),
                    ReportRow::Kind::Culprit});
  }
  if (network.hops.size() > kHopsShown)
    rows.push_back({"", fmt::format("and {} more; --json lists them all", network.hops.size() - kHopsShown)});
  if (network.finding == Finding::NoHop) {
    rows.push_back(
        {"links", "no network hop is at fault: all that was sent has arrived, or is not yet wanted"});
    if (network.sink != nullptr)
      rows.push_back(
          {"", fmt::format("node {} takes input and gives no output", printable(network.sink->host))});
  }
  if (const std::string_view why = why_links_are_unseen(report);
      network.finding == Finding::Unseen && !why.empty())
    rows.push_back({"links", fmt::format("are not seen: {}", why), ReportRow::Kind::Caveat});
}

void add_difference_rows(const Report& report, std::vector<ReportRow>& rows) {
  const std::vector<Difference> differences = find_differences(report);
  const std::string_view alike = words_for(source_of(report)).alike;
  if (differences.empty() && !alike.empty() && device_word(report) == "GPU" && report.culprits.empty())
    rows.push_back({"differs", std::string(alike)});
  for (const Difference& difference : differences | std::views::take(kDifferencesShown)) {
    std::vector<std::string> values;
    for (const auto& [value, ranks] : difference.values | std::views::take(kValuesShown))
      values.push_back(fmt::format("{} on {}", printable(value), ranks_text(ranks)));
    rows.push_back({&difference == differences.data() ? "differs" : "",
                    fmt::format("{}: {}", printable(difference.what), fmt::join(values, "; "))});
  }
  if (differences.size() > kDifferencesShown)
    rows.push_back({"", fmt::format("and {} more", differences.size() - kDifferencesShown)});
}

Json end_json(const RankInfo& rank) {
  return {{"rank", rank.label}, {"host", rank.snapshot->host}, {"nic", text_or_null(rank.nic())}};
}

}  // namespace

std::string network_accusation(const Report& report) {
  const std::vector<Hop>& hops = report.network.hops;
  if (report.verdict != Verdict::Transport || report.culprits.empty()) return {};
  const std::string who = ranks_text(report.culprit_ranks());
  const RankInfo& first = report.culprits.front().rank;
  const std::string links = fmt::format("{} broken links all end at", hops.size());
  switch (report.network.finding) {
    case Finding::ProxyStopped:
      return fmt::format("NCCL's proxy thread on {} has stopped", who);
    case Finding::ProxyExited:
      return fmt::format("NCCL's proxy thread on {} has exited, as it does after an error", who);
    case Finding::OneRank:
      return fmt::format("{} {}", links, who);
    case Finding::OneNic:
      return fmt::format("{} {} of node {}, with {}", links, printable(first.nic()),
                         printable(first.snapshot->host), who);
    case Finding::OneNode:
      return fmt::format("{} node {}, with {}", links, printable(first.snapshot->host), who);
    default:
      return hops.size() == 1
                 ? fmt::format("data from {} does not reach {}", ranks_text({&hops[0].from.label, 1}),
                               ranks_text({&hops[0].to.label, 1}))
                 : fmt::format("{} links between {} are broken", hops.size(), who);
  }
}

std::string end_text(const RankInfo& rank) {
  return fmt::format("{} ({}{}{})", ranks_text({&rank.label, 1}), printable(rank.snapshot->host),
                     rank.nic().empty() ? "" : ", ", printable(rank.nic()));
}

std::string loss_text(const Hop& hop) {
  return fmt::format("{}: {} sent and not received",
                     hop.channels.size() == 1 ? fmt::format("channel {}", hop.channels[0])
                                              : counted(hop.channels.size(), "channel"),
                     counted(hop.steps, "step"));
}

void add_transport_rows(const Report& report, std::vector<ReportRow>& rows) {
  add_link_rows(report, rows);
  if (!report.chain.empty()) {
    rows.push_back({"history", has_ever_finished(report.chain.back().example)
                                   ? "this communicator has finished operations before"
                                   : "this communicator has never finished an operation"});
  }
  add_difference_rows(report, rows);
}

Json links_json(const Report& report) {
  Json links = Json::array();
  for (const Hop& hop : report.network.hops) {
    links.push_back({{"from", end_json(hop.from)},
                     {"to", end_json(hop.to)},
                     {"channels", hop.channels},
                     {"steps", hop.steps}});
  }
  return links;
}

Json network_json(const Report& report) {
  if (report.verdict != Verdict::Transport) return nullptr;
  constexpr const char* kFindings[] = {"unseen",   "proxy-stopped", "proxy-exited", "broken-links",
                                       "one-rank", "one-nic",       "one-node",     "no-link"};
  const Network& network = report.network;
  return {{"finding", kFindings[static_cast<size_t>(network.finding)]},
          {"stalled_host", network.sink != nullptr ? Json(network.sink->host) : Json()},
          {"unseen_because",
           text_or_null(network.finding == Finding::Unseen ? why_links_are_unseen(report) : "")}};
}

}  // namespace hangtrace
