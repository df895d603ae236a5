// The phrases that reports are made of.
#pragma once

#include <span>
#include <string>

#include "dump/analysis/report.h"
#include "dump/format/limits.h"

namespace hangtrace {

// Names from a dump may hold anything. This replaces control characters and bytes that are not UTF-8.
std::string printable(std::string_view text);

std::string duration_text(Duration duration);
// In a format of strftime.
std::string utc_text(Duration since_1970, const char* format);
// "1 operation" or "2 operations".
std::string counted(size_t count, std::string_view noun);
// "0-136, 138-511", cut short if there are many runs. The ranks are ascending.
std::string ranges_text(std::span<const GlobalRank> ranks);
// "rank 3" or "ranks 0-2".
std::string ranks_text(std::span<const GlobalRank> ranks);
std::string result_name(uint8_t result);
std::string nccl_version_text(uint32_t version);
std::string cuda_version_text(uint32_t version);
// The first four hexadecimal digits, by which reports name a communicator.
std::string short_id(uint64_t id);
// All 16 hexadecimal digits.
std::string full_id(uint64_t id);

// For output that programs read. The first is cut to milliseconds.
double seconds(Duration duration);
double exact_seconds(Duration duration);

const Membership& membership_of(const RankOperation& at);
// "AllReduce #90211", "Recv #3 from 2", "CommInitRank" or "the Gloo call".
std::string operation_name(const Operation& operation);
// "26214400 x bfloat16, sum"; empty for a call that moves no data.
std::string arguments_text(const Arguments& arguments);

// Whether it is inside a call that uses a peer for the first time, which NCCL connects before it launches
// any.
bool is_connecting(const Snapshot& snapshot, const Operation& operation);

// "gone", "no heartbeat" or "exited with status 1"; empty for a rank that is running.
std::string absence_text(const RankInfo& rank);
std::vector<GlobalRank> waiting_ranks(const Report& report);
std::vector<GlobalRank> ranks_past(const Report& report, Limit limit);
// Of a job that is healthy again.
std::vector<GlobalRank> gave_up_earlier(const Report& report);
// The ranks that are not heard from. Empty if their numbers cannot be told.
std::vector<GlobalRank> unheard_ranks(const Report& report);

std::string signal_name(uint32_t signal);

// "GPU", or the type of the device in its place.
std::string device_word(const Snapshot& snapshot);
std::string device_word(const Report& report);

}  // namespace hangtrace
