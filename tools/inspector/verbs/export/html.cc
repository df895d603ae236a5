#include <fmt/format.h>

#include <map>
#include <ranges>

#include "dump/report/headline.h"
#include "dump/report/text.h"
#include "dump/report/words.h"
#include "tools/inspector/input/job_facts.h"
#include "tools/inspector/verbs/export/formats.h"
#include "tools/inspector/verbs/export/output.h"
#include "tools/inspector/verbs/export/page_data.h"
#include "tools/inspector/verbs/export/subjects.h"

namespace hangtrace::inspector {

extern const std::string_view kPageTemplate;  // from page/bundle.py

namespace {

constexpr size_t kTimelineRanks = 16;
constexpr size_t kTimelineLaunches = 200;  // of each rank

// The text must be printable() already.
std::string escaped(std::string_view text) {
  std::string html;
  for (const char letter : text) {
    if (letter == '&' || letter == '<' || letter == '>' || letter == '"') {
      html += fmt::format("&#{};", int{letter});
    } else {
      html += letter;
    }
  }
  return html;
}

// In one pass, so that no value is ever taken for a part of the template.
std::string fill(std::string_view rest, const std::map<std::string_view, std::string>& values) {
  constexpr std::string_view kMark = "@@";
  std::string page;
  for (size_t open = 0; (open = rest.find(kMark)) != std::string_view::npos;) {
    const size_t from = open + kMark.size();
    const size_t close = rest.find(kMark, from);
    page.append(rest.substr(0, open)).append(values.at(rest.substr(from, close - from)));
    rest.remove_prefix(close + kMark.size());
  }
  return page.append(rest);
}

std::string_view advice(const Report& report) {
  switch (report.verdict) {
    case Verdict::Mismatch:
      return "Compare the call sites below. This is usually a branch or a size that depends on the rank or "
             "its "
             "data.";
    case Verdict::Dead:
      return "Look in the culprit's own log, in its node's kernel log for the out-of-memory killer, and for "
             "a "
             "core file.";
    case Verdict::Unresponsive:
      return "Check that the culprit's node is up and can reach the place where ranks meet, and that the "
             "process is not stopped.";
    case Verdict::Deadlock:
      return "Give the ranks one order for these operations, or put sends and receives that depend on each "
             "other in one group.";
    case Verdict::Missing:
      return "Start with where the culprit is, and with its log. The ranks that wait for it are not at "
             "fault.";
    case Verdict::DeviceStall:
      if (device_word(report) != "GPU")
        return "Look at the work that the culprit launched just before this call.";
      return "Look at the GPU work that the culprit launched just before this call, and for Xid lines in its "
             "node's kernel log.";
    case Verdict::Unknown:
      return "Do not drain a node on this verdict. The report below says what evidence is lacking.";
    case Verdict::Transport:
      if (!report.network.hops.empty() && !report.is_undecided())
        return "Check the ports, adapters and cables of the culprit's node, which all broken links share.";
      if (!report.network.hops.empty())
        return "Check the ports, cables and switches between the ends of these links. Either end may be "
               "healthy.";
      if (!report.culprits.empty())
        return "Look in the culprit's log for NCCL's warnings, and at its threads' stacks.";
      return "No rank is to blame as far as hangtrace can see. Check the network and whatever differs "
             "between "
             "ranks, and rerun with NCCL_DEBUG=INFO.";
    case Verdict::Healthy:
      break;
  }
  return "These dumps show no hang and no mismatch.";
}

std::string facts_html(Evidence& evidence, const Report& report) {
  const JobFacts facts = facts_of(evidence, report);
  std::string html;
  const auto add = [&](std::string_view term, const std::string& value) {
    html += fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", term, escaped(printable(value)));
  };
  add("Job", facts.name.empty() ? facts.id : facts.name);
  if (facts.restart != 0) add("Restart", std::to_string(facts.restart));
  add("Heard from", fmt::format("{} of {} ranks", report.ranks.size(), report.ranks_expected));
  if (report.knows(&Knowledge::process)) add("Nodes", std::to_string(facts.hosts.size()));
  if (facts.last_heard >= std::chrono::seconds(1)) add("Last heard", utc_text(facts.last_heard, "%F %T UTC"));
  if (!evidence.skipped().empty()) add("Unreadable inputs", std::to_string(evidence.skipped().size()));
  return html;
}

// All but its first line, which is the page's heading.
std::string report_html(const Report& report) {
  const std::string text = text_report(report, "");
  std::string html;
  for (const auto line : std::views::split(text, '\n') | std::views::drop(1)) {
    if (line.size() > 2) html += fmt::format("<span>{}\n</span>", escaped({line.begin() + 2, line.end()}));
  }
  return html;
}

}  // namespace

void export_html(Findings& findings, const std::string& out) {
  const std::vector<RankInfo> subjects = load_subjects(findings, kTimelineRanks);
  const Report& report = findings.job();
  findings.evidence().load_stacks(report);
  const Timeline timeline = make_timeline(report, subjects, kTimelineLaunches);
  resolve_symbols(report, timeline.callers(), true);
  write_output_file(out, fill(kPageTemplate, {{"verdict", std::string(name(report.verdict))},
                                              {"headline", escaped(headline(report))},
                                              {"advice", escaped(advice(report))},
                                              {"facts", facts_html(findings.evidence(), report)},
                                              {"report", report_html(report)},
                                              {"version", HANGTRACE_VERSION},
                                              {"data", page_data(report, timeline)}}));
}

}  // namespace hangtrace::inspector
