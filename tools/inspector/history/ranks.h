// Finds the ranks and communicators that a user names, in one job.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dump/analysis/job.h"
#include "tools/inspector/input/findings.h"

namespace hangtrace::inspector::history {

// The job as the report saw it. That is as of the dumps that were saved for the report, if it rests on those.
Job reported_job(const Report& report);
// The same, but with the dumps in which a mismatch was found, where the report has moved on to newer ones.
Job disputed_job(const Report& report);
Job newest_job(Findings& findings);

// Which of its process's dumps it is: "the dump saved for the report", say.
std::string_view moment_text(const Snapshot& snapshot, const Report& report);

// Tells a rank from all others, also once its dumps have been read again.
struct RankKey {
  GlobalRank label = GlobalRank::Unnamed;
  uint64_t instance = 0;

  friend bool operator==(const RankKey&, const RankKey&) = default;
};

// The rank must have a snapshot.
inline RankKey key_of(const RankInfo& rank) { return {rank.label, rank.snapshot->instance}; }

// Loads their history, call sites and stacks.
void load_ranks(Findings& findings, std::span<const RankKey> ranks);

// These give an index into Job::ranks, or throw a Refusal that says what there is.
uint32_t find_rank(const Job& job, RankKey key);
uint32_t find_rank(const Job& job, const Report& report, GlobalRank label);

// Indexes into the rank's Snapshot::memberships, which hold those of its whole process.
std::vector<uint32_t> memberships_of(const Job& job, uint32_t rank);

// The index into Job::communicators of the one with that name, or whose id begins so. Names and short ids
// repeat in a large job, so the communicators of the `likely` rank come first. Throws a Refusal that says
// what there is.
uint32_t find_communicator(const Job& job, const std::string& wanted, uint32_t likely);

bool is_member(const Job& job, uint32_t rank, uint32_t communicator);
// Throws a Refusal that says who is in the communicator, and what the rank is in, unless it is a member.
void require_member(const Job& job, uint32_t rank, uint32_t communicator);

// Of the members that are heard from; ascending.
std::vector<GlobalRank> member_ranks(const Job& job, uint32_t communicator);

// As reports print it, or longer where the rank has another communicator that would look the same.
std::string distinct_id(const Job& job, uint32_t rank, uint32_t communicator);

// With its name after it, if it has one.
std::string labelled_id(const Job& job, uint32_t rank, uint32_t communicator);

std::string rank_name(GlobalRank label);

}  // namespace hangtrace::inspector::history
