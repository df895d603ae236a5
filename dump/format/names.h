// The names and places of hangtrace's files. Nothing here touches a file.
#pragma once

#include "dump/format/snapshot.h"

namespace hangtrace {

// Where dumps go when HANGTRACE_DIR is not set.
std::string default_folder();
std::string live_folder();

constexpr std::string_view kDumpSuffix = ".dump";  // a process's latest snapshot
constexpr std::string_view kHangSuffix = ".hang";  // the one it saved for the latest report
constexpr std::string_view kLiveSuffix = ".live";
constexpr std::string_view kNoticeSuffix = ".notice";
constexpr std::string_view kClaimSuffix = ".claim";
constexpr std::string_view kDraftSuffix = ".tmp";  // of a hidden file that is being written

// Whether it is a note of the watchdogs or a draft, which hold no evidence.
bool is_bookkeeping(std::string_view name) noexcept;

// What the names of a process's dumps begin with.
std::string dump_stem(const Snapshot& snapshot);
std::string file_name(const Snapshot& snapshot);
std::string live_name(uint32_t pid, uint64_t instance);

}  // namespace hangtrace
