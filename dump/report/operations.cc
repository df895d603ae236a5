#include "dump/report/operations.h"

#include <fmt/format.h>

#include <set>

#include "dump/report/groups.h"
#include "dump/report/places.h"
#include "dump/report/words.h"

namespace hangtrace {

bool is_all_to_all(const RankOperation& at) {
  const Snapshot& snapshot = *at.rank.snapshot;
  const Membership& member = membership_of(at);
  std::set<int32_t> peers{member.rank};
  int32_t calls = 0;
  for (const Operation& part : snapshot.pending) {
    if (part.launch != at.operation.launch || !has_peer(snapshot.channels[part.channel].flow) ||
        snapshot.membership_of(part).id != member.id)
      continue;
    peers.insert(part.arguments.peer);
    ++calls;
  }
  return has_peer(snapshot.channels[at.operation.channel].flow) && calls > member.size &&
         std::ssize(peers) == member.size;
}

const std::string& OperationWords::group(const RankOperation& at) {
  const Membership& member = membership_of(at);
  const auto [entry, is_new] = groups_.try_emplace(member.id);
  if (!is_new) return entry->second;
  const std::string made = member.name.empty() && at.rank.snapshot->memberships.size() > 1
                               ? site_text(*at.rank.snapshot, member.site)
                               : "";
  if (!made.empty()) births_.push_back(fmt::format("{} at {}", group_name(member), made));
  return entry->second = group_text(report_, member);
}

std::string OperationWords::operation(const RankOperation& at, bool with_communicator, bool whole) {
  std::string text = operation_name(at.operation);
  const std::string arguments = arguments_text(at.operation.arguments);
  if (!arguments.empty()) text += ", " + arguments;
  if (is_all_to_all(at)) text = whole ? "an all-to-all" : text + ", part of an all-to-all";
  if (with_communicator && !at.operation.is_outside()) text += ", " + group(at);
  const bool replayed = at.operation.id == 0 && at.operation.gpu != GpuState::Unknown;
  if (const std::string site = site_text(*at.rank.snapshot, at.operation.site); !site.empty())
    text += (replayed ? ", captured at " : ", called at ") + site;
  return is_connecting(*at.rank.snapshot, at.operation) ? text + "; still connecting to its peers" : text;
}

}  // namespace hangtrace
