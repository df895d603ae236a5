// The sizes that a process can outgrow. docs/limits.md lists them.
#pragma once

#include <cstdint>
#include <string_view>

namespace hangtrace {

// The numbers are part of the dump format: Snapshot::limits has a bit for each.
enum class Limit : uint8_t {
  Communicators = 0,
  Channels = 1,
  GraphChannels = 2,
  Streams = 3,
  Operations = 4,
  Gpus = 5,
  CallSites = 6,
  Links = 7
};

constexpr uint32_t bit_of(Limit limit) noexcept { return 1U << static_cast<uint8_t>(limit); }

struct LimitWords {
  Limit limit;
  std::string_view name;  // in JSON
  std::string_view what;
  std::string_view effect;
};

constexpr LimitWords kLimits[] = {
    {Limit::Communicators, "communicators", "the table of 1024 communicators is full",
     "a wait in a later one is unknown"},
    {Limit::Channels, "channels", "the table of 8192 channels is full",
     "a wait in a communicator that needs another is unknown"},
    {Limit::GraphChannels, "graph-channels", "graphs use more than 512 channels at a time, or 32768 in all",
     "replays on later ones are not seen"},
    {Limit::Streams, "streams",
     "there are more than 64 busy streams in a communicator, or 1024 streams in all",
     "later ones have no marks"},
    {Limit::Operations, "operations", "more operations are unfinished than HANGTRACE_ENTRIES + 4096",
     "later ones have no record"},
    {Limit::Gpus, "gpus", "a GPU past the first 16 is in use", "it has no marks"},
    {Limit::CallSites, "call-sites", "the 1 MiB for call sites is used up",
     "new ones lack Python frames, or all frames"},
    {Limit::Links, "links", "the table of 8192 network links is full", "a broken one is not named"},
};

}  // namespace hangtrace
