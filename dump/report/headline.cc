#include "dump/report/headline.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "dump/analysis/odd_one.h"
#include "dump/report/places.h"
#include "dump/report/sources.h"
#include "dump/report/transport.h"
#include "dump/report/words.h"

namespace hangtrace {
namespace {

// The operation as the absent rank would call it: a receive lacks a send.
std::string needed_call(const Report& report) {
  if (report.chain.empty()) return "the next operation";
  const RankOperation& example = report.chain.back().example;
  Operation operation = example.operation;
  if (has_peer(traits(operation.arguments.call).flow) &&
      !std::ranges::binary_search(report.chain.back().absent, example.rank.label)) {
    operation.arguments.call = operation.arguments.call == Call::Send ? Call::Recv : Call::Send;
    operation.arguments.peer = membership_of(example).rank;
  }
  return operation_name(operation);
}

bool replays(const RankInfo& rank, const Report& report) {
  if (rank.snapshot == nullptr || report.chain.empty()) return false;
  const uint64_t id = membership_of(report.chain.back().example).id;
  return std::ranges::any_of(rank.snapshot->channels, [&](const Channel& channel) {
    return channel.replayed && rank.snapshot->memberships[channel.membership].id == id;
  });
}

// The stretch that is furthest behind; empty if no wait is in one.
std::string stretch_text(const Report& report) {
  const RankOperation* wait = nullptr;
  for (const RankOperation& other : report.waits) {
    if (other.operation.in_stretch &&
        (wait == nullptr || other.operation.position < wait->operation.position))
      wait = &other;
  }
  if (wait == nullptr) return {};
  if (wait->operation.id != 0)
    return fmt::format("the job is stuck in or just before {}, which has no opening mark",
                       operation_name(wait->operation));
  const auto [first, last] =
      std::ranges::minmax(wait->rank.snapshot->pending | std::views::filter([&](const Operation& one) {
                            return one.in_stretch && one.channel == wait->operation.channel;
                          }),
                          {}, &Operation::position);
  return fmt::format("the job is stuck between the start of {} and the mark after {}", operation_name(first),
                     operation_name(last));
}

std::string disagreement(const Mismatch& mismatch) {
  const auto& one = mismatch.sides[0].operation;
  const auto& other = mismatch.sides[1].operation;
  if (!one || !other) {
    return mismatch.position != 0
               ? fmt::format("at #{}", mismatch.position)
               : fmt::format("between #{} and #{}", mismatch.agreed + 1, mismatch.differed);
  }
  const Arguments& a = one->arguments;
  const Arguments& b = other->arguments;
  const CallTraits& call = traits(a.call);
  if (has_peer(call.flow)) return fmt::format("on the size of a Send and its Recv, #{}", mismatch.position);
  if (a.call != b.call) {
    return fmt::format("on the operation at #{}: {} against {}", mismatch.position, traits(b.call).name,
                       call.name);
  }
  const char* what = call.rooted && a.peer != b.peer ? "root"
                     : a.type != b.type              ? "type"
                     : a.count != b.count            ? "count"
                                                     : "reduction";
  return fmt::format("on the {} of {}", what, operation_name(*one));
}

std::string dispute_text(const Report& report, const std::vector<GlobalRank>& culprits) {
  const Mismatch& mismatch = *report.mismatch;
  if (culprits.empty()) return "ranks disagree " + disagreement(mismatch);
  const std::string who = ranks_text(culprits);
  const bool one = culprits.size() == 1;
  const auto innocent = std::ranges::find_if(mismatch.sides, [&](const Side& side) {
    return !std::ranges::binary_search(culprits, side.ranks.front());
  });
  if (innocent == mismatch.sides.end())
    return fmt::format("{} {} {}", who, one ? "disagrees with itself" : "disagree", disagreement(mismatch));
  const std::optional<Omission>& omission = report.omission;
  if (omission && omission->by_site && mismatch.sides.size() == 2 && innocent == mismatch.sides.begin() &&
      first_to_raise(report) == nullptr) {
    return fmt::format("{} {} {} that {} {}, at {}", who, omission->extra ? "made" : "left out",
                       omission->count == 1 ? "a call" : counted(omission->count, "call"),
                       ranks_text(innocent->ranks), omission->extra ? "did not" : "made",
                       site_text(*omission->call.rank.snapshot, omission->call.operation.site));
  }
  return fmt::format("{} {} with {} {}", who, one ? "disagrees" : "disagree", ranks_text(innocent->ranks),
                     disagreement(mismatch));
}

// Puts the rank first that the reader should look at first.
std::string with_lead(const Report& report, const std::string& accused) {
  const RankInfo* odd_one = odd_one_out(report);
  if (odd_one == nullptr) return accused;
  const std::string who = ranks_text({&odd_one->label, 1}) + " ";
  if (odd_one != first_to_raise(report)) return fmt::format("{}is the odd one out: {}", who, accused);
  return fmt::format("{}raised {}, and {}", who, exception_text(*exception_of(report, *odd_one)),
                     accused.substr(accused.starts_with(who) ? who.size() : 0));
}

std::string accusation(const Report& report) {
  if (std::string text = network_accusation(report); !text.empty()) return text;
  const std::vector<GlobalRank> ranks = report.culprit_ranks();
  const std::string who = ranks_text(ranks);
  const bool one = ranks.size() == 1;
  const char* has = one ? "has" : "have";
  const std::string stuck = !report.chain.empty()   ? operation_name(report.chain.back().example.operation)
                            : !report.waits.empty() ? operation_name(report.waits.front().operation)
                                                    : "an operation";
  const std::string needed =
      !report.chain.empty() && report.chain.back().absent.empty() ? stuck : needed_call(report);
  const Cause cause = report.culprits.empty() ? report.cause : report.culprits.front().cause;
  if (report.verdict == Verdict::Dead && report.is_undecided())
    return fmt::format("one of {} went first, and nothing tells which", who);
  if (report.chain.empty() && cause == Cause::Gone)
    return fmt::format("{} vanished, and the job has not carried on without {}", who, one ? "it" : "them");
  if (report.chain.empty() && cause == Cause::Exited)
    return fmt::format("{} exited with an error, and the job was ended", who);
  if (!report.knows(&Knowledge::ages) && (cause == Cause::Gone || cause == Cause::Silent))
    return fmt::format("{} {}", who,
                       cause == Cause::Gone ? "vanished"
                       : one                ? "does not answer"
                                            : "do not answer");
  switch (cause) {
    case Cause::Overtaken:
      return fmt::format("{} {} not finished collectives that {} peers have finished", who, has,
                         one ? "its" : "their");
    case Cause::NoWaitSeen:
      return "no wait shows, which does not mean that there is none";
    case Cause::NotCalled:
      if (!report.chain.empty() && report.chain.back().example.operation.is_outside())
        return fmt::format("{} {} not come to {}", who, has, stuck);
      if (replays(report.culprits.front().rank, report))
        return fmt::format("{} {} not launched, or not reached, {}", who, has, needed);
      return fmt::format("{} {} not called {}", who, has, needed);
    case Cause::NeverJoined:
      return ranks.empty() ? fmt::format("a member has not called {}", needed)
                           : fmt::format("{} {} not called {}", who, has, needed);
    case Cause::Exited:
      return fmt::format("{} exited without finishing {}", who, needed);
    case Cause::Left:
      return fmt::format("{} left the communicator without finishing {}", who, needed);
    case Cause::Late:
      return fmt::format("{} called {} after the others had given up", who, needed);
    case Cause::Gone:
      return fmt::format("{} vanished {} ago, and {} needs {}", who,
                         duration_text(report.culprits.front().rank.since), stuck, one ? "it" : "them");
    case Cause::Silent:
      return fmt::format("{} {} had no heartbeat for {}, and {} needs {}", who, has,
                         duration_text(report.culprits.front().rank.since), stuck, one ? "it" : "them");
    case Cause::GpuBehind:
      return fmt::format("{} called {}, but {} {}{} not reached it", who, needed, one ? "its" : "their",
                         device_word(report), one ? " has" : "s have");
    case Cause::GpuFault:
      return fmt::format("the GPU of {} has faulted, and {} needs it", who, stuck);
    case Cause::Cycle:
      return fmt::format("{} {} in a cycle", who, one ? "waits for itself" : "wait for each other");
    case Cause::OppositeOrder:
      return fmt::format("{} wait for each other, because their groups use communicators in different orders",
                         who);
    case Cause::OrderDiffers:
      return fmt::format("{} is stuck, and ranks {} used communicators in different orders", stuck,
                         report.orders.empty() ? "may have" : "have");
    case Cause::Disagrees:
    case Cause::NoMajority:
      if (report.mismatch) return dispute_text(report, ranks);
      break;
    case Cause::NoProgress:
      return fmt::format("every rank's {} reached {}, and it does not finish", device_word(report), stuck);
    case Cause::Stretch:
      if (std::string text = stretch_text(report); !text.empty()) return text;
      break;
    case Cause::Victim:
      return fmt::format("{} gave up on its peers, and not all of those have been heard since",
                         ranks_text({&report.others.front().rank.label, 1}));
    case Cause::Stale:
      return fmt::format("no rank has been heard for {}, and the job is not known to have ended",
                         duration_text(report.stale_for));
    case Cause::Outrun:
      return fmt::format("{} is stuck, and the last heartbeat of {} may be older than that", stuck,
                         ranks_text({&report.others.front().rank.label, 1}));
    case Cause::Graphs:
      return fmt::format(
          "{} is stuck on a communicator that CUDA graphs use, and NCCL waits until they are destroyed",
          stuck);
    case Cause::Terminated:
      return "hangtrace ended the job, and the dumps do not show what was stuck";
    default:
      break;
  }
  if (const auto unheard = unheard_ranks(report); cause == Cause::Unheard && !unheard.empty()) {
    const std::string trouble =
        report.chain.empty() && report.round != 0 ? "the job made a report" : stuck + " is stuck";
    return fmt::format("{}, and there is no {} from {}", trouble, words_for(source_of(report)).record,
                       ranks_text(unheard));
  }
  return fmt::format("{} is stuck, and the evidence does not say why", stuck);
}

std::string lull_text(const Report& report, const Lull& lull) {
  const std::string wait = fmt::format(
      "{} waited {} in {}{}", report.ended ? "had" : "has", duration_text(lull.wait.operation.waited),
      operation_name(lull.wait.operation), lull.behind.empty() ? "" : " for " + ranks_text(lull.behind));
  const std::string who = ranks_text({&lull.wait.rank.label, 1});
  if (report.ended) return fmt::format("the job was killed with no unusual wait; {} {}", who, wait);
  return fmt::format("nothing is stuck yet; {} {}{}", who, wait,
                     report.asked ? "" : "; hangtrace dump asks the job now");
}

}  // namespace

std::string headline(const Report& report) {
  if (report.verdict == Verdict::Healthy) {
    if (report.lull) return lull_text(report, *report.lull);
    const auto cut_short = [](const RankInfo& rank) {
      return rank.snapshot->gone && !rank.snapshot->pending.empty();
    };
    if (report.ended && std::ranges::any_of(report.ranks, cut_short))
      return "the job was killed with no unusual wait";
    const char* among = report.ranks.size() < report.ranks_expected ? " among the ranks heard from" : "";
    return fmt::format("{}{}", report.ended ? "the job has ended, with nothing stuck" : "nothing is stuck",
                       among);
  }
  std::string text = with_lead(report, accusation(report));
  if (report.mismatch && report.mismatch->finished) text += "; it finished, so the data is wrong";
  if (report.waits.empty() || !report.knows(&Knowledge::ages)) return text;
  const size_t count = report.verdict == Verdict::Deadlock ? 0 : waiting_ranks(report).size();
  const std::string waited = duration_text(report.waits.front().operation.waited);
  if (count == 0) return fmt::format("{}; stuck for {}", text, waited);
  const bool uneven =
      count > 1 && report.waits.back().operation.waited < report.waits.front().operation.waited / 4 * 3;
  return fmt::format("{}; {} {} waited {}{}", text, count, count == 1 ? "rank has" : "ranks have",
                     uneven ? "up to " : "", waited);
}

std::string what_is_lacking(const Report& report) {
  if (report.verdict != Verdict::Unknown) return {};
  const auto lacking = words_for(source_of(report)).lacking;
  if (std::string text = lacking != nullptr ? lacking(report) : ""; !text.empty()) return text;
  switch (report.cause) {
    case Cause::Unheard:
      return "the dumps of some members; gather them from every node, and check that every rank preloads "
             "hangtrace";
    case Cause::Uncounted:
      return "positions for this operation: it is one-sided, a table of records was full, GPU marks failed, "
             "or ranks pair an AlltoAll, Gather or Scatter with sends and receives";
    case Cause::InsideNccl:
      return "a view inside NCCL: the call does not return although no peer is seen to hold it up; try "
             "NCCL_DEBUG=INFO";
    case Cause::Graphs:
      return "a view of which graphs still exist; destroy them all before the communicator";
    case Cause::Unmarked:
      return fmt::format(
          "{0} marks; without them a rank that waits for its {0} cannot be told from one that is late",
          device_word(report));
    case Cause::Stretch:
      return fmt::format(
          "marks around each operation, to tell a stalled {} from a stalled network; set "
          "HANGTRACE_MARKS=auto",
          device_word(report));
    case Cause::OrderDiffers:
      return "a view inside NCCL, where one of these operations may wait for the other; give all ranks one "
             "order before "
             "you suspect the network";
    case Cause::Terminated:
      return "the .hang files of the report that the job was ended for; the job's log has that report";
    case Cause::Victim:
      return "newer dumps from the other nodes, where a rank may have failed first; their live files have "
             "them";
    case Cause::Outrun:
      return "newer dumps of the ranks at which the wait ends; their nodes have their live files";
    case Cause::Stale:
      return "newer dumps: the job was killed or is frozen, or its heartbeats no longer get here; run this "
             "on its nodes, "
             "which have its live files, or check this machine's clock";
    case Cause::NoMajority:
      return "the histories of enough ranks to tell which side is the minority";
    default:
      return "time: the ranks that it waits for were still moving";
  }
}

}  // namespace hangtrace
