#include "tools/inspector/verbs/top/rates.h"

namespace hangtrace::inspector::top {
namespace {

constexpr Duration kWindow = std::chrono::seconds(1);

}  // namespace

void Rates::begin(Clock::time_point now) {
  std::erase_if(processes_, [&](const auto& entry) { return entry.second.seen != now_; });
  now_ = now;
}

Duration Rates::unchanged_for(const Snapshot& snapshot) {
  const auto [entry, added] = processes_.try_emplace(snapshot.instance);
  Process& process = entry->second;
  process.moved = process.moved || (!added && snapshot.pulse != process.pulse);
  if (added || snapshot.pulse != process.pulse) process.changed = now_;
  process.pulse = snapshot.pulse;
  process.seen = now_;
  return now_ - process.changed;
}

std::optional<double> Rates::rate(const Snapshot& snapshot, const Membership& member,
                                  const Standing& standing) {
  const Point point{snapshot.pulse, standing.finished, standing.transfers};
  auto& windows = processes_[snapshot.instance].windows;
  Window& window = windows.try_emplace({member.id, member.rank}, Window{point, point}).first->second;
  // A live file may vanish and leave an older heartbeat.
  if (point.pulse < window.newer.pulse) window = {point, point};
  if (point.pulse - window.newer.pulse >= kWindow) window = {window.newer, point};
  const Point& from = window.older;
  if (point.pulse == from.pulse) return std::nullopt;
  const auto gain = [](uint64_t before, uint64_t after) { return after > before ? after - before : 0; };
  const uint64_t transfers = from.transfers && point.transfers ? gain(*from.transfers, *point.transfers) : 0;
  return static_cast<double>(gain(from.collectives, point.collectives) + transfers) /
         std::chrono::duration<double>(point.pulse - from.pulse).count();
}

}  // namespace hangtrace::inspector::top
