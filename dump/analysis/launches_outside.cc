// The meetings of waits outside NCCL. Those libraries do not show their groups, so any other rank may be
// needed.
#include <algorithm>

#include "dump/analysis/deaths.h"
#include "dump/analysis/launches.h"

namespace hangtrace {
namespace {

// Asking whether the job has regrouped without a rank takes a pass over the job.
constexpr int kMostLeftBehind = 64;

}  // namespace

void Launches::find_everyone() {
  size_t expected = std::max<size_t>(job_.ranks_expected, 2);
  int lost = 0;
  for (const Job::Process& process : job_.processes) {
    const Snapshot& snapshot = *process.snapshot;
    expected = std::max(expected, static_cast<size_t>(std::max(snapshot.launcher_size, 0)));
    const auto anchor = static_cast<uint32_t>(snapshot.anchor() - snapshot.memberships.data());
    const uint32_t rank = process.rank_of[anchor];
    if (process.presence != Presence::Running && ++lost <= kMostLeftBehind &&
        has_regrouped_without(job_, rank))
      continue;
    everyone_.push_back({static_cast<int32_t>(job_.ranks[rank].label), rank, anchor});
  }
  std::ranges::stable_sort(everyone_, {}, &Job::Member::place);
  const size_t unheard = std::min(expected - std::min(expected, job_.ranks.size()), kMaxUnheard);
  for (int32_t number = 0; unheard_.size() < unheard; ++number) {
    if (!job_.rank_labelled(GlobalRank{number})) unheard_.push_back(number);
  }
}

const Meeting& Launches::outside_meeting(const Launch& launch, const Operation& operation) {
  if (everyone_.empty() && unheard_.empty()) find_everyone();
  const auto member_at = [&](GlobalRank label) -> const Job::Member* {
    const auto found =
        std::ranges::lower_bound(everyone_, static_cast<int32_t>(label), {}, &Job::Member::place);
    return found != everyone_.end() && GlobalRank{found->place} == label ? &*found : nullptr;
  };
  const GlobalRank own = job_.ranks[launch.rank].label;
  const int32_t peer = operation.arguments.peer;
  const bool is_known = peer >= 0 && own == GlobalRank{job_.snapshot_of(launch.rank).launcher_rank};
  // Ranks that may wait for anybody, from the same lines, share one.
  const auto kind_of = [](const Operation& wait) {
    return combine(combine(wait.origin, static_cast<uint8_t>(wait.arguments.call)),
                   static_cast<uint32_t>(wait.arguments.peer));
  };
  const Meeting*& known =
      meeting_by_key_[combine(kind_of(operation), is_known ? operation.id + launch.rank : 0)];
  if (known != nullptr) return *known;
  Meeting& meeting = meetings_.emplace_back(
      Meeting{.communicator =
                  job_.process_of(launch.rank)
                      .communicator_of[job_.snapshot_of(launch.rank).channels[operation.channel].membership],
              .flow = Flow::Outside,
              .complete = false,
              .lacks_call = true,
              .guessed = !is_known,
              .number = static_cast<uint32_t>(meetings_.size())});
  known = &meeting;

  const auto add = [&](const Job::Member& member) {
    Attendee& attendee = meeting.attendees.emplace_back(Attendee{member.place, &member, Arrival::NotCalled});
    for (const uint32_t index : of_rank(member.rank)) {
      if (!launches_[index].outside || kind_of(*launches_[index].operations.front()) != kind_of(operation))
        continue;
      attendee.arrival = Arrival::Present;
      attendee.launch = index;
    }
  };
  if (!is_known) {
    std::ranges::for_each(everyone_, add);
    for (const int32_t number : unheard_) meeting.attendees.push_back({number});
    return meeting;
  }
  if (const Job::Member* self = member_at(own)) add(*self);
  const Job::Member* other = member_at(GlobalRank{peer});
  meeting.attendees.push_back({peer, other, other != nullptr ? Arrival::NotCalled : Arrival::Unheard});
  return meeting;
}

}  // namespace hangtrace
