#include "shim/watchdog/neighbours.h"

#include <unistd.h>

#include <csignal>
#include <unordered_set>

#include "dump/base/clock.h"
#include "dump/format/names.h"
#include "shim/watchdog/life.h"
#include "shim/watchdog/oom_kills.h"

namespace hangtrace {
namespace {

// Only in case the word to watch another came just before the wait.
constexpr Duration kLongestWatch = std::chrono::seconds(1);

Time time_in(const live::Word& word) noexcept {
  const uint64_t value = word.get();
  return value != 0 ? Time(static_cast<int64_t>(value)) : kLongAgo;
}

uint64_t word_for(Time time) noexcept { return static_cast<uint64_t>(std::max(time, Time{}).count()); }

// Under NCCL_COMM_ID, a process that had gone before this one started was of an earlier run.
std::vector<uint64_t> communicators_of(const std::vector<Membership>& members, bool may_be_earlier) {
  std::vector<uint64_t> ids;
  for (const Membership& member : members) {
    if (member.reused_id && may_be_earlier) return {};
    ids.push_back(member.id);
    if (member.alias != 0) ids.push_back(member.alias);
  }
  return ids;
}

Neighbour neighbour_in(const live::View& view) {
  const live::Header& header = view.header();
  const live::Mailbox& mailbox = live::mailbox_of(view);
  const std::vector<Membership> members = live::read_memberships(view);
  const Membership* anchor = anchor_of(members);
  return {.seniority = {header.launcher_rank, anchor != nullptr ? anchor->rank : 0, header.instance},
          .pulse = time_in(header.pulse),
          .news = mailbox.news.get(),
          .saved_round = static_cast<uint32_t>(mailbox.saved_round.get()),
          .kept = mailbox.kept.get(),
          .answered = mailbox.answered.get(),
          .tried = time_in(mailbox.tried),
          .arrived = time_in(mailbox.arrived)};
}

}  // namespace

Relay read_relay(const live::Mailbox& mailbox) noexcept {
  Relay relay{time_in(mailbox.carried), time_in(mailbox.heard), mailbox.half_blind.get() != 0,
              static_cast<uint32_t>(mailbox.round.get()), mailbox.alarm.get()};
  if (const uint64_t abort = mailbox.abort.get(); abort != 0)
    relay.abort = {Time(static_cast<int64_t>(abort / 2)), abort % 2 != 0};
  if (const uint64_t lag = mailbox.lag.get(); lag != 0) relay.lag = Duration(static_cast<int64_t>(lag - 1));
  relay.asked = mailbox.asked.get();
  return relay;
}

void Neighbours::deliver(const Relay& relay) const {
  const auto write = [&](uint64_t instance, live::Mailbox& mailbox) {
    mailbox.carried.raise(word_for(relay.arrived));
    mailbox.heard.raise(word_for(relay.heard));
    mailbox.half_blind.set(relay.half_blind ? 1 : 0);
    mailbox.round.set(relay.round);
    mailbox.alarm.set(relay.alarm);
    mailbox.asked.set(relay.asked);
    if (relay.lag) mailbox.lag.set(word_for(*relay.lag) + 1);
    mailbox.blamed.set(std::ranges::count(relay.blamed, instance));
    mailbox.abort.set(relay.abort ? 2 * word_for(relay.abort->end) + (relay.abort->certain ? 1 : 0) : 0);
  };
  write(own_.header().instance, live::mailbox_of(own_));
  for (const auto& [instance, known] : known_) write(instance, known->mailbox);
}

void Neighbours::ring() const {
  for (const auto& [instance, known] : known_) known->mailbox.bell.add(1);
}

void Neighbours::note_strangers(const Descriptor& folder) {
  const live::Header& own = own_.header();
  for (auto& [name, stranger] : strangers_) stranger.listed = false;
  for (std::string& name : list_folder(folder).value_or(std::vector<std::string>())) {
    const uint64_t instance = owner_in(std::string_view(name).substr(name.find('-') + 1));
    if (!name.ends_with(kLiveSuffix) || instance == own.instance || known_.contains(instance)) continue;
    auto entry = strangers_.find(name);
    if (entry == strangers_.end()) {
      std::optional<live::File> file = live::File::open_neighbour(folder, name);
      if (!file) continue;
      const live::View view = file->view();
      if (view.header().clock != own.clock ||
          live::mailbox_of(view).exchange.get() != live::mailbox_of(own_).exchange.get())
        file.reset();
      entry = strangers_.emplace(std::move(name), Stranger{std::move(file)}).first;
    }
    Stranger& stranger = entry->second;
    stranger.listed = true;
    if (!stranger.file) continue;
    const live::View view = stranger.file->view();
    const bool ended = !stranger.file->held();
    const std::vector<Membership> members = live::read_memberships(view);
    stranger.starting = is_starting(members);
    stranger.communicators = communicators_of(members, ended && view.header().pulse.get() < own.started);
    if (ended) stranger.file.reset();
  }
  std::erase_if(strangers_, [](const auto& entry) { return !entry.second.listed; });
}

// The tasks of one launcher may turn out to be jobs of their own. Those that are not are found again.
void Neighbours::forget_launch_mates() {
  const std::lock_guard lock(mutex_);
  const auto has_changed = [&](const auto& entry) {
    return entry.second->starting !=
           std::pair(own_.header().launch.get() != 0, entry.second->file.view().header().launch.get() != 0);
  };
  if (std::ranges::none_of(known_, has_changed)) return;
  std::erase_if(known_, [&](const auto& entry) { return entry.second->provisional || has_changed(entry); });
}

void Neighbours::search(const std::vector<Membership>& own) {
  forget_launch_mates();
  const Descriptor folder = open_private_folder(live_folder(), false);
  // Without a file of its own, it would be nobody's neighbour in turn.
  const std::string name = live_name(own_.header().pid, own_.header().instance);
  if (!folder || faccessat(folder.get(), name.c_str(), F_OK, 0) != 0) return;
  note_strangers(folder);
  if (strangers_.empty()) return;
  std::unordered_set<uint64_t> linked;
  const auto link = [&](const std::vector<uint64_t>& ids) { linked.insert(ids.begin(), ids.end()); };
  link(communicators_of(own, false));
  bool provisional = is_starting(own);
  for (const auto& [instance, known] : known_) {
    link(communicators_of(live::read_memberships(known->file.view()), false));
    provisional = provisional || known->provisional;
  }
  const auto is_linked = [&](const auto& entry) {
    return std::ranges::any_of(entry.second.communicators, [&](uint64_t id) { return linked.contains(id); });
  };
  for (auto found = std::ranges::find_if(strangers_, is_linked); found != strangers_.end();
       found = std::ranges::find_if(strangers_, is_linked)) {
    link(found->second.communicators);
    std::optional<live::File> file = live::File::open_neighbour(folder, found->first);
    const std::pair starting(is_starting(own), found->second.starting);
    provisional = provisional || starting.second;
    strangers_.erase(found);
    if (!file) continue;
    const live::View view = file->view();
    const std::lock_guard lock(mutex_);
    known_.emplace(
        view.header().instance,
        std::make_shared<Known>(Known{std::move(*file), live::mailbox_of(view), starting, provisional}));
    // It may have searched before this process could be found.
    live::mailbox_of(view).bell.add(1);
    if (watched_ != nullptr && watched_ != next_in_the_ring()) stop_waiting_for(watched_->mailbox);
  }
}

// All that are dead get the same time, so one with a later time or none is known to have outlived them.
void Neighbours::note_deaths() {
  const uint64_t now = now_ns();
  std::vector<Known*> dead;
  for (const auto& [instance, known] : known_) {
    if (!known->file.held() && known->file.view().header().exited.get() == 0 &&
        known->mailbox.died.get() == 0)
      dead.push_back(known.get());
  }
  // After a standstill of its own, a process cannot tell that a neighbour froze before it died.
  const auto ago = [&](const live::Word& time) { return Duration(static_cast<int64_t>(now - time.get())); };
  const bool stood_still = ago(own_.header().pulse) > kTogether || ago(own_.header().resumed) < kTogether;
  for (Known* known : dead) {
    const uint64_t status = read_wait_status(known->file.view().header().pid, known->mailbox);
    if (status == SIGKILL)
      known->mailbox.out_of_memory.raise(static_cast<uint64_t>(compare_oom_kills(known->mailbox)));
    known->mailbox.wait_status.raise(status);
    known->witnessed =
        known->mailbox.died.swap(0, stood_still ? known->file.view().header().pulse.get() + 1 : now);
  }
}

void Neighbours::describe(Input& in) {
  in.self = neighbour_in(own_);
  in.relay = read_relay(live::mailbox_of(own_));
  in.neighbours.clear();
  const std::lock_guard lock(mutex_);
  note_deaths();
  for (const auto& [instance, known] : known_) {
    Neighbour& neighbour = in.neighbours.emplace_back(neighbour_in(known->file.view()));
    neighbour.ended = !known->file.held();
    if (known->mailbox.died.get() != 0) neighbour.died = time_in(known->mailbox.died);
    neighbour.witnessed = known->witnessed;
  }
}

std::shared_ptr<Neighbours::Known> Neighbours::next_in_the_ring() const {
  const auto runs = [](const auto& entry) { return entry.second->file.held(); };
  auto next = std::find_if(known_.upper_bound(own_.header().instance), known_.end(), runs);
  if (next == known_.end()) next = std::ranges::find_if(known_, runs);
  return next != known_.end() ? next->second : nullptr;
}

Neighbours::Watch Neighbours::watch() {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Known> watched = watched_ = stopped_ ? nullptr : next_in_the_ring();
  if (watched == nullptr) return Watch::Nobody;
  lock.unlock();
  wait_for_end(watched->mailbox, kLongestWatch);
  if (watched->file.held()) return Watch::Running;
  lock.lock();
  note_deaths();
  ring();
  return Watch::Ended;
}

bool Neighbours::needs_watching() const {
  const std::lock_guard lock(mutex_);
  return watched_ == nullptr && next_in_the_ring() != nullptr;
}

void Neighbours::stop_watching() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  if (watched_ != nullptr) stop_waiting_for(watched_->mailbox);
}

}  // namespace hangtrace
