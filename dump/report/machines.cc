#include "dump/report/machines.h"

#include <fmt/format.h>

#include <ranges>
#include <set>

#include "dump/report/places.h"
#include "dump/report/words.h"

namespace hangtrace {
namespace {

constexpr size_t kSymptomsShown = 6;
constexpr size_t kKernelsShown = 3;
constexpr size_t kLongestSymptom = 240;

struct Ailment {
  bool elsewhere = false;  // than on a culprit's node
  bool is_warning = false;
  std::string_view host;
  const Symptom* symptom = nullptr;

  [[nodiscard]] auto key() const { return std::tie(elsewhere, is_warning, host, *symptom); }
};

// Every process of a node tells the same of it. The culprits' nodes come first.
std::vector<Ailment> find_ailments(const Report& report) {
  if (report.verdict == Verdict::Healthy) return {};
  std::set<std::string_view> blamed;
  for (const Culprit& culprit : report.culprits) {
    if (culprit.rank.snapshot != nullptr) blamed.insert(culprit.rank.snapshot->host);
  }
  std::set<std::string_view> involved = blamed;
  for (const Hop& hop : report.network.hops)
    involved.insert({hop.from.snapshot->host, hop.to.snapshot->host});
  // A proxy may exit for a fault at the other end of its link.
  const bool all = report.culprits.empty() || report.network.finding == Network::Finding::ProxyExited;
  std::vector<Ailment> found;
  for (const RankInfo& rank : report.ranks) {
    const std::string_view host = rank.snapshot->host;
    if (rank.snapshot->symptoms.empty() || !(all || involved.contains(host))) continue;
    for (const Symptom& symptom : rank.snapshot->symptoms)
      found.push_back({!blamed.contains(host), symptom.part == "NCCL", host, &symptom});
  }
  std::ranges::sort(found, {}, &Ailment::key);
  // Counters may have risen from one process's look to the next.
  const auto is_same = [](const Ailment& one, const Ailment& other) {
    return one.host == other.host && one.symptom->part == other.symptom->part &&
           (!one.is_warning || one.symptom->text == other.symptom->text);
  };
  found.erase(std::ranges::unique(found, is_same).begin(), found.end());
  return found;
}

}  // namespace

void add_machine_rows(const Report& report, std::vector<ReportRow>& rows) {
  for (const Kernel& kernel : report.kernels | std::views::take(kKernelsShown)) {
    rows.push_back(
        {&kernel == report.kernels.data() ? "kernel" : "",
         fmt::format("the GPU of {} was in {}, with a grid of {} and blocks of {}",
                     ranks_text({&kernel.rank, 1}),
                     kernel.name.empty() ? "a kernel with no name" : printable(short_name(kernel.name)),
                     fmt::join(kernel.grid, "x"), fmt::join(kernel.block, "x")),
         ReportRow::Kind::Culprit});
  }
  if (report.kernels.size() > kKernelsShown)
    rows.push_back(
        {"", fmt::format("and {} more; --json lists them all", report.kernels.size() - kKernelsShown)});
  if (!report.kernels.empty())
    rows.push_back({"", fmt::format("its core, {}, holds no tensor memory, but its registers may hold values",
                                    printable(report.kernels.front().core))});

  const std::vector<Ailment> ailments = find_ailments(report);
  std::string_view last_host;
  for (const Ailment& ailment : ailments | std::views::take(kSymptomsShown)) {
    const std::string& text = ailment.symptom->text;
    rows.push_back({std::exchange(last_host, ailment.host) == ailment.host ? "" : printable(ailment.host),
                    printable(fmt::format("{} {}{}", ailment.symptom->part, text.substr(0, kLongestSymptom),
                                          text.size() > kLongestSymptom ? "..." : ""))});
  }
  if (ailments.size() > kSymptomsShown)
    rows.push_back({"", fmt::format("and {} more; --json lists them all", ailments.size() - kSymptomsShown)});
}

Json symptoms_json(const Report& report) {
  Json list = Json::array();
  for (const Ailment& ailment : find_ailments(report))
    list.push_back(
        {{"host", ailment.host}, {"part", ailment.symptom->part}, {"text", ailment.symptom->text}});
  return list;
}

Json kernels_json(const Report& report) {
  Json list = Json::array();
  for (const Kernel& kernel : report.kernels) {
    list.push_back({{"rank", kernel.rank},
                    {"name", text_or_null(short_name(kernel.name))},
                    {"symbol", text_or_null(kernel.name)},
                    {"grid", kernel.grid},
                    {"block", kernel.block},
                    {"core", kernel.core}});
  }
  return list;
}

}  // namespace hangtrace
