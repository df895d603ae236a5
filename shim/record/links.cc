#include "shim/record/links.h"

#include <utility>

namespace hangtrace {
namespace {

constexpr uint32_t kLongestProbe = 512;

live::Context context_in(const live::ContextRecord& record) noexcept {
  return live::Context(record.context.get());
}

}  // namespace

void Links::forget_links_unless_open(uint64_t hash) noexcept {
  if (std::ranges::count(contexts(), hash, [](const auto& record) { return context_in(record).hash(); }) != 0)
    return;
  for (uint32_t slot = 0; slot < live::kLinks; ++slot) {
    const uint64_t key = table_.keys[slot].get();
    if (key <= live::kFreeAgain) continue;
    const live::LinkRecord::Identity identity = live::peek(table_.links[slot].identity);
    if (identity.hash == hash && identity.key() == key) table_.keys[slot].swap(key, live::kFreeAgain);
  }
}

void Links::open(live::Context context, int32_t size, bool one_node) noexcept {
  const std::lock_guard lock(mutex_);
  // Under NCCL_COMM_ID, communicators have one hash.
  forget_links_unless_open(context.hash());
  bool confused = false;
  for (live::ContextRecord& other : contexts()) {
    if (context_in(other).hash() != context.hash() ||
        (context_in(other).place() != context.place() && std::cmp_equal(other.size.get(), size)))
      continue;
    other.confused.set(1);
    confused = true;
  }
  live::ContextRecord* record =
      std::ranges::find(table_.contexts, 0U, [](const auto& one) { return one.context.get(); });
  if (record == std::end(table_.contexts)) return;
  record->size.set(size);
  record->one_node.set(one_node ? 1 : 0);
  record->communicator.set(0);
  record->confused.set(confused ? 1 : 0);
  record->context.set(context.bits());
  table_.contexts_used.raise(record - table_.contexts + 1);
}

void Links::claim(uint64_t communicator, int32_t size, int32_t place) noexcept {
  const std::lock_guard lock(mutex_);
  const auto fits = [&](const live::ContextRecord& record) {
    return record.context.get() != 0 && record.communicator.get() == 0 &&
           context_in(record).place() == place && std::cmp_equal(record.size.get(), size);
  };
  const bool confused = std::ranges::count_if(contexts(), fits) > 1;
  for (live::ContextRecord& record : contexts()) {
    if (!fits(record)) continue;
    if (confused) record.confused.set(1);
    record.communicator.set(communicator);
  }
}

void Links::close(live::Context context) noexcept {
  const std::lock_guard lock(mutex_);
  const auto record =
      std::ranges::find(contexts(), context.bits(), [](const auto& one) { return one.context.get(); });
  if (record != contexts().end()) record->context.set(0);
  forget_links_unless_open(context.hash());
}

void Links::doubt_all() noexcept {
  const std::lock_guard lock(mutex_);
  for (live::ContextRecord& record : contexts()) record.confused.set(1);
}

Links::Ticket Links::find(const live::LinkRecord::Identity& identity) noexcept {
  const uint64_t key = identity.key();
  const auto ticket_for = [&](uint64_t slot) { return key / kKeyPart * kKeyPart + (slot << 2); };
  for (uint32_t step = 0; step < kLongestProbe; ++step) {
    const uint64_t slot = (key + step) % live::kLinks;
    const uint64_t seen = table_.keys[slot].get();
    if (seen == key) return ticket_for(slot);
    if (seen == 0) break;
  }
  for (uint32_t step = 0; step < kLongestProbe; ++step) {
    const uint64_t slot = (key + step) % live::kLinks;
    const uint64_t seen = table_.keys[slot].get();
    if (seen > live::kFreeAgain || !table_.keys[slot].swap(seen, key)) continue;
    live::LinkRecord& link = table_.links[slot];
    for (live::Word* count : {&link.thread, &link.open, &link.expected, &link.posted, &link.moved,
                              &link.passed, &link.seen, &link.cpu_time, &link.exited})
      count->set(0);
    live::poke(link.identity, identity);
    return ticket_for(slot);
  }
  view_.note(Limit::Links);
  return 0;
}

}  // namespace hangtrace
