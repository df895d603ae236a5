#include "tools/inspector/history/ranks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <unordered_map>

#include "dump/report/sources.h"
#include "dump/report/words.h"
#include "tools/inspector/terminal/refusal.h"

namespace hangtrace::inspector::history {
namespace {

constexpr size_t kChoicesShown = 12;
constexpr size_t kShortDigits = 4;

// The new members of a grown communicator know it by another id than the old ones.
bool begins_with(const Job& job, const Job::Communicator& communicator, const std::string& prefix) {
  const auto matches = [&](const Job::Member& member) {
    return full_id(job.membership(member).id).starts_with(prefix);
  };
  return full_id(communicator.id).starts_with(prefix) || matches(communicator.members.front()) ||
         matches(communicator.members.back());
}

const std::string& name_of(const Job& job, uint32_t communicator) {
  return job.membership(job.communicators[communicator].members.front()).name;
}

std::vector<uint32_t> communicators_of(const Job& job, uint32_t rank) {
  std::vector<uint32_t> communicators = memberships_of(job, rank);
  for (uint32_t& index : communicators) index = job.process_of(rank).communicator_of[index];
  return communicators;
}

template <class Name>
std::string choices_text(const Job& job, const std::vector<uint32_t>& communicators, Name name) {
  std::vector<std::string> choices;
  for (size_t i = 0; i < std::min(communicators.size(), kChoicesShown); ++i)
    choices.push_back(
        fmt::format("{} ({})", name(communicators[i]), ranks_text(member_ranks(job, communicators[i]))));
  if (communicators.size() > kChoicesShown)
    choices.push_back(fmt::format("and {} more", communicators.size() - kChoicesShown));
  return fmt::to_string(fmt::join(choices, ", "));
}

std::string what_it_is_in(const Job& job, uint32_t rank) {
  return fmt::format("{} is in {}", rank_name(job.ranks[rank].label),
                     choices_text(job, communicators_of(job, rank), [&](uint32_t communicator) {
                       return labelled_id(job, rank, communicator);
                     }));
}

}  // namespace

Job reported_job(const Report& report) { return {report.snapshots(), report.round}; }

Job disputed_job(const Report& report) {
  if (!report.mismatch) return reported_job(report);
  std::unordered_map<uint64_t, const Snapshot*> examples;
  for (const Side& side : report.mismatch->sides)
    examples[side.example.snapshot->instance] = side.example.snapshot;
  std::vector<const Snapshot*> snapshots = report.snapshots();
  for (const Snapshot*& snapshot : snapshots) {
    if (const auto example = examples.find(snapshot->instance); example != examples.end())
      snapshot = example->second;
  }
  return {snapshots, report.round};
}

Job newest_job(Findings& findings) {
  std::vector<const Snapshot*> snapshots = findings.job().snapshots();
  for (const Snapshot*& snapshot : snapshots) snapshot = &findings.evidence().latest(*snapshot);
  return {snapshots, 0};
}

std::string_view moment_text(const Snapshot& snapshot, const Report& report) {
  if (const std::string_view moment = words_for(snapshot.source).moment; !moment.empty()) return moment;
  if (snapshot.round == 0) return snapshot.exited ? "the dump written at exit" : "the newest dump";
  return snapshot.round == report.round ? "the dump saved for the report"
                                        : "the dump saved for an earlier report";
}

void load_ranks(Findings& findings, std::span<const RankKey> ranks) {
  std::vector<const Snapshot*> snapshots;
  for (const RankInfo& rank : findings.job().ranks) {
    if (std::ranges::count(ranks, key_of(rank)) != 0) snapshots.push_back(rank.snapshot);
  }
  findings.load_detail(snapshots);
}

uint32_t find_rank(const Job& job, RankKey key) {
  const auto label = [&](uint32_t rank) { return job.ranks[rank].label; };
  for (const uint32_t rank : std::ranges::equal_range(job.by_label, key.label, {}, label)) {
    if (key_of(job.info(rank)) == key) return rank;
  }
  throw Refusal("the job's dumps changed while they were read; try again");
}

uint32_t find_rank(const Job& job, const Report& report, GlobalRank label) {
  // A replacement may have taken over the number of the process that is blamed.
  const auto culprit =
      std::ranges::find(report.culprits, label, [](const Culprit& one) { return one.rank.label; });
  if (culprit != report.culprits.end() && culprit->rank.snapshot != nullptr)
    return find_rank(job, key_of(culprit->rank));
  if (const auto rank = job.rank_labelled(label)) return *rank;
  std::vector<GlobalRank> heard;
  heard.reserve(job.ranks.size());
  for (const uint32_t rank : job.by_label) heard.push_back(job.ranks[rank].label);
  const bool expected =
      culprit != report.culprits.end() || std::ranges::count(unheard_ranks(report), label) != 0;
  throw Refusal(fmt::format(
      "{}; there are dumps of {}",
      expected ? rank_name(label) + " left no record: it never called NCCL, or its dumps are elsewhere"
               : "the job has no " + rank_name(label),
      ranks_text(heard)));
}

std::vector<uint32_t> memberships_of(const Job& job, uint32_t rank) {
  const std::span<const uint32_t> owners = job.process_of(rank).rank_of;
  std::vector<uint32_t> memberships;
  for (uint32_t index = 0; index < owners.size(); ++index) {
    if (owners[index] == rank) memberships.push_back(index);
  }
  return memberships;
}

uint32_t find_communicator(const Job& job, const std::string& wanted, uint32_t likely) {
  std::string prefix = wanted;
  for (char& digit : prefix) digit = static_cast<char>(std::tolower(static_cast<unsigned char>(digit)));
  std::vector<uint32_t> found;
  for (uint32_t index = 0; index < job.communicators.size(); ++index) {
    if (!wanted.empty() && name_of(job, index) == wanted) found.push_back(index);
  }
  const bool by_name = !found.empty();
  for (uint32_t index = 0; index < job.communicators.size() && !by_name; ++index) {
    if (!prefix.empty() && begins_with(job, job.communicators[index], prefix)) found.push_back(index);
  }
  if (found.empty())
    throw Refusal(fmt::format("no communicator's id begins with '{}', and none has that name; {}",
                              printable(wanted), what_it_is_in(job, likely)));
  const auto is_foreign = [&](uint32_t communicator) { return !is_member(job, likely, communicator); };
  if (!std::ranges::all_of(found, is_foreign)) std::erase_if(found, is_foreign);
  if (found.size() == 1) return found.front();
  throw Refusal(fmt::format(
      "{} communicators have {} '{}': {}", found.size(), by_name ? "the name" : "an id that begins with",
      printable(wanted),
      choices_text(job, found, [&](uint32_t index) { return full_id(job.communicators[index].id); })));
}

bool is_member(const Job& job, uint32_t rank, uint32_t communicator) {
  return std::ranges::count(communicators_of(job, rank), communicator) != 0;
}

void require_member(const Job& job, uint32_t rank, uint32_t communicator) {
  if (is_member(job, rank, communicator)) return;
  throw Refusal(fmt::format("communicator {} has {}; {}", distinct_id(job, rank, communicator),
                            ranks_text(member_ranks(job, communicator)), what_it_is_in(job, rank)));
}

std::vector<GlobalRank> member_ranks(const Job& job, uint32_t communicator) {
  std::vector<GlobalRank> labels;
  for (const Job::Member& member : job.communicators[communicator].members)
    labels.push_back(job.ranks[member.rank].label);
  std::ranges::sort(labels);
  return labels;
}

std::string distinct_id(const Job& job, uint32_t rank, uint32_t communicator) {
  const Job::Process& process = job.process_of(rank);
  const std::vector<Membership>& members = process.snapshot->memberships;
  const auto own = std::ranges::find(process.communicator_of, communicator);
  const uint64_t id = own != process.communicator_of.end()
                          ? members[static_cast<size_t>(own - process.communicator_of.begin())].id
                          : job.communicators[communicator].id;
  size_t digits = kShortDigits;
  for (const Membership& other : members) {
    if (other.id != id)
      digits = std::max(digits, static_cast<size_t>(std::countl_zero(other.id ^ id)) / 4 + 1);
  }
  return full_id(id).substr(0, digits);
}

std::string labelled_id(const Job& job, uint32_t rank, uint32_t communicator) {
  const std::string& name = name_of(job, communicator);
  return distinct_id(job, rank, communicator) + (name.empty() ? "" : fmt::format(" \"{}\"", printable(name)));
}

std::string rank_name(GlobalRank label) { return ranks_text({&label, 1}); }

}  // namespace hangtrace::inspector::history
