#include "dump/format/borrow.h"

#include "dump/format/periods.h"

namespace hangtrace {
namespace {

auto standing_of(const Channel& channel) {
  return std::tuple(channel.membership, channel.flow, channel.peer, channel.issued);
}

// A heartbeat may leave channels out, but keeps their order.
bool has_made_no_call(const Snapshot& newer, const Snapshot& older) {
  auto next = older.channels.begin();
  return std::ranges::all_of(newer.channels, [&](const Channel& channel) {
    if (channel.flow >= Flow::Teardown) return true;
    next = std::ranges::find(next, older.channels.end(), standing_of(channel), standing_of);
    return next != older.channels.end();
  });
}

void borrow_threads(Detail& own, const Detail& other) {
  const auto offset = static_cast<uint32_t>(own.modules.size());
  own.modules.insert(own.modules.end(), other.modules.begin(), other.modules.end());
  own.threads = other.threads;
  for (Thread& thread : own.threads) {
    for (Frame& frame : thread.stack.native) frame.module += frame.module != 0 ? offset : 0;
  }
}

}  // namespace

bool stands_as_before(const Snapshot& newer, const Snapshot& older) {
  const auto lasts = [&](const Operation& wait) {
    const auto is_it = [&](const Operation& one) {
      return one.id == wait.id && one.position == wait.position;
    };
    return wait.waited >= worth_giving_up_after(older.timeout) && std::ranges::any_of(newer.pending, is_it);
  };
  return has_made_no_call(newer, older) || std::ranges::any_of(older.pending, lasts);
}

void borrow_detail(Snapshot& newer, const Snapshot& older) {
  if ((newer.detail && !newer.detail->threads.empty()) || !stands_as_before(newer, older)) return;
  newer.activity = older.activity;
  newer.symptoms = older.symptoms;
  newer.gpu_core = older.gpu_core;
  for (Device& device : newer.devices) {
    const auto same = std::ranges::find(older.devices, device.ordinal, &Device::ordinal);
    if (same != older.devices.end()) device.nic = same->nic;
  }
  if (!older.detail || (newer.detail && older.detail->threads.empty())) return;
  const Duration since = std::max(newer.pulse - older.pulse, Duration{});
  auto detail = std::make_shared<Detail>(newer.detail ? *newer.detail : *older.detail);
  if (newer.detail) {
    borrow_threads(*detail, *older.detail);
  } else if (older.channels.size() <= newer.channels.size() && !newer.partial) {
    detail->history.rewrite([&](Operation& operation) { return operation.age += since, true; });
  } else {
    // These refer to channels by their index.
    detail->history = {};
    detail->shapes.clear();
  }
  detail->threads_age = older.detail->threads_age + since;
  newer.detail = std::move(detail);
}

}  // namespace hangtrace
