// The names and places of hangtrace's files. Nothing here touches a file.
#pragma once

#include "dump/format/snapshot.h"

namespace hangtrace {

// Where dumps go when HANGTRACE_DIR is not set.
std::string default_folder();
std::string live_folder();

constexpr std::string_view kDumpSuffix = ".dump";      // the latest snapshots
constexpr std::string_view kHangSuffix = ".hang";      // those that were saved for the latest report
constexpr std::string_view kStacksSuffix = ".stacks";  // those with the latest stacks from outside a report
constexpr std::string_view kGpuCoreSuffix = ".gpucore";
constexpr std::string_view kLiveSuffix = ".live";
constexpr std::string_view kNoticeSuffix = ".notice";
constexpr std::string_view kAlarmSuffix = ".alarm";
constexpr std::string_view kAskSuffix = ".ask";
constexpr std::string_view kLinkSuffix = ".link";
constexpr std::string_view kClaimSuffix = ".claim";
constexpr std::string_view kDraftSuffix = ".tmp";  // of a hidden file that is being written

bool is_dump(std::string_view name) noexcept;
// Whether it is a note of the watchdogs, a draft or a GPU's core, which hold no snapshots.
bool is_bookkeeping(std::string_view name) noexcept;

// What the names of the dumps that a process writes begin with. It ends with the process's home, so that a
// job finds its own dumps without opening any.
std::string dump_stem(const Snapshot& author);
std::string file_name(const Snapshot& author);
std::string stacks_name(std::string_view dump_name);
std::string link_name(uint64_t communicator, uint64_t home);
// Of the name of a dump or a link; 0 for any other.
uint64_t home_in(std::string_view name) noexcept;
// The id that the name of a note or a link begins with, or 0.
uint64_t owner_in(std::string_view name) noexcept;
std::string note_name(uint64_t id, std::string_view suffix);
std::string live_name(uint32_t pid, uint64_t instance, std::string_view suffix = kLiveSuffix);

}  // namespace hangtrace
