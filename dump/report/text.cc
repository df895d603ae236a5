#include "dump/report/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <tuple>

#include "dump/analysis/history.h"
#include "dump/analysis/odd_one.h"
#include "dump/report/advice.h"
#include "dump/report/children.h"
#include "dump/report/headline.h"
#include "dump/report/machines.h"
#include "dump/report/operations.h"
#include "dump/report/places.h"
#include "dump/report/sources.h"
#include "dump/report/threads.h"
#include "dump/report/transport.h"
#include "dump/report/variables.h"
#include "dump/report/words.h"

namespace hangtrace {
namespace {

using Kind = ReportRow::Kind;

constexpr size_t kCulpritsShown = 3;
constexpr size_t kLinksShown = 6;
constexpr size_t kSidesShown = 4;
constexpr size_t kGroupsShown = 2;

// How far the rank has come on the channel that `at` is in.
std::string progress_text(const RankInfo& rank, const RankOperation& at) {
  const Snapshot& snapshot = *rank.snapshot;
  const Flow flow = at.rank.snapshot->channels[at.operation.channel].flow;
  std::string text;
  for (uint32_t i = 0; i < snapshot.memberships.size(); ++i) {
    const Membership& member = snapshot.memberships[i];
    if (member.id != membership_of(at).id || member.device != rank.device) continue;
    const auto channel = std::ranges::find_if(snapshot.channels, [&](const Channel& candidate) {
      return candidate.membership == i && candidate.flow == Flow::Collective;
    });
    if (flow == Flow::Collective && channel != snapshot.channels.end() && channel->finished != 0) {
      text += fmt::format(", last {} #{}", channel->blind ? "called" : "finished", channel->finished);
      const auto index = static_cast<uint32_t>(channel - snapshot.channels.begin());
      const auto last = History(snapshot, index, channel->finished - 1).find(channel->finished);
      if (last && last->gpu_time != Duration{}) text += " in " + duration_text(last->gpu_time);
    }
    if (member.grouped != 0) text += fmt::format(", {} of its calls wait for ncclGroupEnd", member.grouped);
  }
  return text;
}

// Stands for the channel of a mismatch.
RankOperation disputed(const Mismatch& mismatch) {
  return {mismatch.sides[0].example, {.channel = mismatch.sides[0].channel}};
}

class Writer {
 public:
  explicit Writer(const Report& report) : report_(report) {}

  std::vector<ReportRow> write(std::string_view advice) && {
    if (report_.mismatch) write_sides(*report_.mismatch);
    if (!report_.mismatch || report_.mismatch->finished) write_chain();
    if (report_.lull) row("operation", words_.operation(report_.lull->wait, true));
    write_orders();
    if (report_.cause == Cause::Graphs) write_graphs(report_.others.front().rank);
    if (report_.omission) write_omission(*report_.omission);
    if (report_.mismatch && report_.mismatch->race)
      write_race(report_.mismatch->race->first, report_.mismatch->race->second);
    write_culprits();
    write_errors();
    if (report_.verdict == Verdict::Transport) add_transport_rows(report_, rows_);
    add_machine_rows(report_, rows_);
    write_limits();
    const std::vector<GlobalRank> waiting = waiting_ranks(report_);
    const std::vector<GlobalRank> unheard = unheard_ranks(report_);
    const std::string heard =
        fmt::format("heard from {} of {}{}", report_.ranks.size(), report_.ranks_expected,
                    unheard.empty() ? "" : "; not from " + ranks_text(unheard));
    if (waiting.empty()) {
      row("ranks", heard);
    } else {
      row("waiting", fmt::format("{} ({})", ranks_text(waiting), heard));
      write_waiters(waiting);
    }
    for (size_t i = 0; i < std::min(words_.births().size(), kSidesShown); ++i)
      row(i == 0 ? "made" : "", words_.births()[i]);
    if (!advice.empty()) row("next", advice, Kind::Advice);
    return std::move(rows_);
  }

 private:
  void row(std::string_view label, std::string_view text, Kind kind = Kind::Fact) {
    rows_.push_back({std::string(label), std::string(text), kind});
  }

  [[nodiscard]] Kind kind_for(GlobalRank rank) const {
    const bool blamed = std::ranges::binary_search(report_.culprits, rank, {},
                                                   [](const Culprit& culprit) { return culprit.rank.label; });
    return blamed ? Kind::Culprit : Kind::Fact;
  }

  void write_omission(const Omission& omission) {
    const std::string run = omission.count == 1 ? "" : fmt::format("{} calls, from ", omission.count);
    row(omission.extra ? "extra" : "left out",
        fmt::format("rank {} {} {}{}", static_cast<int>(omission.by),
                    omission.extra ? "seems to have added" : "seems to have skipped", run,
                    words_.operation(omission.call, false)));
  }

  void write_race(const RankOperation& at, const Operation& other) {
    const auto call = [&](const Operation& operation) {
      return fmt::format("{} called {} at {}",
                         operation.thread == at.rank.snapshot->pid
                             ? "the main thread"
                             : fmt::format("thread {}", operation.thread),
                         operation_name(operation), site_text(*at.rank.snapshot, operation.site));
    };
    row("threads",
        fmt::format("two threads of {} share the communicator, so their order may differ from rank to rank",
                    ranks_text({&at.rank.label, 1})));
    row("", call(at.operation));
    row("", call(other));
  }

  void write_sides(const Mismatch& mismatch) {
    const uint64_t parted = report_.omission ? report_.omission->call.operation.position : mismatch.position;
    row("where", words_.group(disputed(mismatch)) +
                     (parted < mismatch.position ? fmt::format(", from #{}", parted) : ""));
    for (size_t i = 0; i < std::min(mismatch.sides.size(), kSidesShown); ++i) {
      const Side& side = mismatch.sides[i];
      const Snapshot& snapshot = *side.example.snapshot;
      std::string lost(words_for(snapshot.source).lost_call);
      if (lost.empty())
        lost = snapshot.detail ? "its call is no longer in the ring"
                               : "its call is in its .hang file, which is not here";
      row(ranks_text(side.ranks),
          side.operation ? words_.operation({side.example, *side.operation}, false) : lost,
          kind_for(side.example.label));
    }
    if (mismatch.sides.size() > kSidesShown)
      row("", fmt::format("and {} more versions", mismatch.sides.size() - kSidesShown));
    if (mismatch.agreed + 1 != mismatch.position) {
      row("first", fmt::format("they agree up to #{} and differ by #{}; {}", mismatch.agreed,
                               mismatch.differed, words_for(source_).older_calls));
    }
  }

  void write_chain() {
    std::vector<Link> chain = report_.chain;
    if (chain.empty()) return;
    if (odd_one_ != nullptr && report_.verdict == Verdict::Deadlock) {
      std::ranges::rotate(chain, std::ranges::find_if(chain, [&](const Link& link) {
                            return std::ranges::binary_search(link.ranks, odd_one_->label);
                          }));
    }
    if (chain.size() == 1 || report_.verdict != Verdict::Deadlock)
      row("operation", words_.operation(chain.back().example, true));
    if (chain.size() == 1) return;
    for (size_t i = 0; i < chain.size(); ++i) {
      if (chain.size() > kLinksShown && i >= kLinksShown / 2 && i + kLinksShown / 2 < chain.size()) {
        if (i == kLinksShown / 2) row("", fmt::format("... {} more steps", chain.size() - kLinksShown));
        continue;
      }
      const Link& link = chain[i];
      row(i > 0                                  ? ""
          : report_.verdict == Verdict::Deadlock ? "cycle"
                                                 : "chain",
          fmt::format("{} {}{} in {}", ranks_text(link.ranks), link.ranks.size() == 1 ? "waits" : "wait",
                      link.absent.empty() || (link.guessed && link.absent.size() > 1)
                          ? ""
                          : " for " + ranks_text(link.absent),
                      words_.operation(link.example, true)));
    }
  }

  void write_orders() {
    for (size_t i = 0; i < std::min(report_.orders.size(), kSidesShown); ++i) {
      const Order& order = report_.orders[i];
      row(i == 0 ? "order" : "",
          fmt::format("{}: first {}", ranks_text(order.ranks), words_.operation(order.first, true)));
      row("", "  then " + words_.operation(order.second, true));
    }
  }

  void write_graphs(const RankInfo& rank) {
    const Snapshot& snapshot = *rank.snapshot;
    if (!snapshot.detail) return;
    const auto is_held = [&](const Shape& shape) {
      return shape.captured && std::ranges::any_of(snapshot.pending, [&](const Operation& wait) {
               const Channel& channel = snapshot.channels[wait.channel];
               return channel.flow == Flow::Teardown &&
                      channel.membership == snapshot.channels[shape.channel].membership;
             });
    };
    std::set<std::string> captures;
    for (const Shape& shape : snapshot.detail->shapes | std::views::filter(is_held))
      captures.insert(fmt::format("{} captured at {}", traits(shape.arguments.call).name,
                                  site_text(snapshot, shape.site)));
    size_t shown = 0;
    for (const std::string& capture : captures | std::views::take(kSidesShown))
      row(shown++ == 0 ? "graphs" : "", capture);
    if (captures.size() > shown) row("", fmt::format("and {} more", captures.size() - shown));
  }

  void write_rank(const RankInfo& rank) {
    const std::string label = ranks_text({&rank.label, 1});
    if (rank.snapshot == nullptr) {
      row(label, "no record: it never called NCCL, or cannot be seen from here", kind_for(rank.label));
      return;
    }
    std::string text = process_text(rank, report_.ended);
    if (report_.mismatch && kind_for(rank.label) == Kind::Culprit) {
      text += progress_text(rank, disputed(*report_.mismatch));
    } else if (!report_.chain.empty()) {
      text += progress_text(rank, report_.chain.back().example);
    }
    row(label, text, kind_for(rank.label));
    if (const Exception* exception = exception_of(report_, rank))
      row("", "raised " + exception_text(*exception));
    if (const std::string steps = steps_text(report_, rank); !steps.empty()) row("", steps);
    const std::vector<const Thread*> threads = telling_threads(rank);
    for (const Thread* thread : threads) {
      const std::string which = threads.size() == 1                ? ""
                                : thread->id == rank.snapshot->pid ? "main thread: "
                                                                   : fmt::format("thread {}: ", thread->id);
      const Duration age = rank.snapshot->detail->threads_age;
      row("",
          which + thread_text(*rank.snapshot->detail, *thread) +
              (age >= std::chrono::seconds(1) ? fmt::format(" (seen {} earlier)", duration_text(age)) : ""));
    }
    for (const std::string& child : children_text(rank)) row("", child);
  }

  void write_culprits() {
    if (odd_one_ != nullptr) write_rank(*odd_one_);
    size_t shown = odd_one_ != nullptr ? 1 : 0;
    for (const Culprit& culprit : report_.culprits) {
      if (&culprit.rank != odd_one_ && shown++ < kCulpritsShown) write_rank(culprit.rank);
    }
    if (report_.culprits.size() > kCulpritsShown) {
      row("", fmt::format("and {} more; --json lists them all", report_.culprits.size() - kCulpritsShown));
    }
    if (report_.culprits.empty() && !report_.chain.empty() && !report_.chain.back().unheard.empty()) {
      std::vector<GlobalRank> places;
      for (const int32_t place : report_.chain.back().unheard) places.push_back(GlobalRank{place});
      if (report_.chain.back().example.operation.is_outside()) {
        row(fmt::format("no {}", words_for(source_).record), "from " + ranks_text(places));
      } else if (source_ != Source::Library) {
        row(fmt::format("no {}", words_for(source_).record), "from the communicator's " + ranks_text(places));
      } else {
        row("no record",
            fmt::format("of the communicator's {}: never called NCCL, or cannot be seen from here",
                        ranks_text(places)));
      }
    }
    write_other_ends();
  }

  void write_other_ends() {
    std::vector<GlobalRank> ends;
    std::vector<GlobalRank> cycle;
    bool culprit_is_in_it = false;
    for (const Culprit& other : report_.others) {
      const bool only_waits = other.cause == Cause::Cycle || other.cause == Cause::OppositeOrder;
      if (kind_for(other.rank.label) == Kind::Culprit) {
        culprit_is_in_it = culprit_is_in_it || only_waits;
        continue;
      }
      // That its position is not known says nothing against it.
      if (other.cause == Cause::Uncounted &&
          (!report_.culprits.empty() || !report_.knows(&Knowledge::all_waits)))
        continue;
      if (report_.mismatch && !only_waits && ends.empty()) write_rank(other.rank);
      (only_waits ? cycle : ends).push_back(other.rank.label);
    }
    if (!ends.empty())
      row("also", fmt::format("the wait {} at {}", report_.culprits.empty() ? "ends" : "also ends",
                              ranks_text(ends)));
    if (!cycle.empty() && !culprit_is_in_it) row("also", "a deadlock of " + ranks_text(cycle));
  }

  // The operations that the chain does not show, and where the waiting ranks' threads are.
  void write_waiters(const std::vector<GlobalRank>& waiting) {
    const auto meeting = [](const RankOperation& at) {
      if (is_all_to_all(at)) return std::tuple(membership_of(at).id, uint64_t{0}, GlobalRank::Unnamed);
      const bool paired = has_peer(traits(at.operation.arguments.call).flow);
      return std::tuple(membership_of(at).id,
                        at.operation.is_outside() ? at.operation.origin : at.operation.position,
                        paired ? at.rank.label : GlobalRank::Unnamed);
    };
    std::map<std::tuple<uint64_t, uint64_t, GlobalRank>,
             std::pair<const RankOperation*, std::vector<GlobalRank>>>
        others;
    for (const RankOperation& wait : report_.waits) {
      if (!std::ranges::binary_search(waiting, wait.rank.label)) continue;
      others.try_emplace(meeting(wait), &wait, std::vector<GlobalRank>())
          .first->second.second.push_back(wait.rank.label);
    }
    for (const Link& link : report_.chain) others.erase(meeting(link.example));
    size_t shown = 0;
    for (auto& [key, group] : others) {
      if (report_.mismatch || shown++ == kGroupsShown) break;
      std::ranges::sort(group.second);
      row("", fmt::format("{} in {}", ranks_text(group.second), words_.operation(*group.first, true, true)));
    }
    const std::vector<Whereabouts> places = whereabouts(report_, waiting);
    for (size_t i = 0; i < std::min(places.size(), kGroupsShown); ++i)
      row("", ranks_text(places[i].ranks) + " " + places[i].text);
  }

  void write_errors() {
    std::map<uint8_t, std::vector<GlobalRank>> errors;
    for (const RankOperation& wait : report_.waits) {
      const uint8_t error =
          wait.operation.host == HostState::Failed ? wait.operation.result : membership_of(wait).error;
      if (error != 0) errors[error].push_back(wait.rank.label);
    }
    for (auto& [error, ranks] : errors) {
      std::ranges::sort(ranks);
      row("error", fmt::format("{} on {}", result_name(error), ranks_text(ranks)));
    }
  }

  void write_limits() {
    if (report_.earlier) {
      const auto& [verdict, culprits] = *report_.earlier;
      row(report_.supersedes ? "corrects" : "earlier",
          fmt::format("a report of {}{}", name(verdict),
                      culprits.empty() ? "" : ", naming " + ranks_text(culprits)));
    }
    if (const std::vector<GlobalRank> ranks = gave_up_earlier(report_); !ranks.empty()) {
      const GivenUp& given_up =
          std::ranges::find(report_.ranks, ranks.front(), &RankInfo::label)->snapshot->given_up;
      row(report_.earlier ? "" : "earlier",
          fmt::format("{} gave up {}{} after {}", ranks_text(ranks), traits(given_up.call).name,
                      on_host(traits(given_up.call).flow) ? "" : fmt::format(" #{}", given_up.position),
                      duration_text(given_up.waited)));
    }
    if (report_.early != Early::No && report_.verdict != Verdict::Mismatch) {
      const char* why = report_.early == Early::GivenUp  ? "the job gave the wait up"
                        : report_.early == Early::Killed ? "the job was ended in an unusually long wait"
                                                         : "the wait is unusually long, and may yet end";
      row("timeout",
          fmt::format("of {} had not passed: {}", duration_text(report_.ranks.front().snapshot->timeout),
                      why),
          Kind::Caveat);
    }
    const auto has_choice = [](const Link& link) {
      return link.guessed && link.absent.size() + link.unheard.size() > 1;
    };
    if (report_.guessed && (report_.is_undecided() || std::ranges::any_of(report_.chain, has_choice)))
      row("unseen", "which of several ranks a call outside NCCL waits for", Kind::Caveat);
    if (!report_.unanswered.empty()) row("no answer", "from " + ranks_text(report_.unanswered), Kind::Caveat);
    if (report_.terminated) row("ended", "by hangtrace, because HANGTRACE_ON_HANG is abort");
    const std::string lacking = what_is_lacking(report_);
    if (!lacking.empty()) row("lacking", lacking, Kind::Caveat);
    const auto is_blind = [](const RankInfo& rank) {
      return std::ranges::any_of(rank.snapshot->channels, &Channel::blind);
    };
    if (std::ranges::any_of(report_.ranks, is_blind)) {
      const std::string device = device_word(report_);
      row("limits",
          fmt::format("no {0} marks{1}: a stalled {0}, a stalled network and graph replays cannot be seen",
                      device, device == "GPU" ? "" : ", as from a plugin without query_event"),
          Kind::Caveat);
    }
    for (const LimitWords& words : kLimits) {
      if (const auto ranks = ranks_past(report_, words.limit); !ranks.empty())
        row("limits", fmt::format("on {}, {}; {}", ranks_text(ranks), words.what, words.effect),
            Kind::Caveat);
    }
    for (const auto& [label, text] : source_caveats(report_)) row(label, text, Kind::Caveat);
  }

  const Report& report_;
  std::vector<ReportRow> rows_;
  Source source_ = source_of(report_);
  const RankInfo* odd_one_ = odd_one_out(report_);
  OperationWords words_{report_};
};

}  // namespace

std::string first_line(const Report& report) {
  return fmt::format("hangtrace: {}: {}\n", name(report.verdict), headline(report));
}

std::string process_text(const RankInfo& rank, bool job_ended) {
  std::string presence(words_for(rank.snapshot->source).alive);
  if (rank.presence != Presence::Running) presence = absence_text(rank);
  if (!rank.snapshot->knows().process && rank.snapshot->pid == 0) return presence;
  if (presence.empty()) presence = job_ended ? "alive then" : "alive";
  const Device* device = rank.gpu();
  std::string text = "node " + printable(rank.snapshot->host);
  if (rank.device >= 0) text += fmt::format(", {} {}", device_word(*rank.snapshot), rank.device);
  if (device != nullptr && !device->uuid.empty()) text += " (" + printable(device->uuid) + ")";
  text += fmt::format(", pid {}: {}", rank.snapshot->pid, presence);
  if (device != nullptr && !device->fault.empty()) text += ", " + printable(device->fault);
  return text;
}

std::string ReportRow::margin() const { return fmt::format("  {:<10} ", label); }

std::vector<ReportRow> report_rows(const Report& report, std::string_view advice) {
  return Writer(report).write(advice);
}

// The advice names the job, as a restart may have come to the same place by the time that it is followed.
std::string text_report(const Report& report, std::string_view where) {
  const std::string path(where);
  const std::string advice = path.empty() ? "" : next_command(report, dump_arguments({&path, 1}, report.job));
  std::string text = first_line(report);
  for (const ReportRow& row : report_rows(report, advice)) text += row.margin() + row.text + "\n";
  return text;
}

}  // namespace hangtrace
