// Durations as people type them.
#pragma once

#include <chrono>
#include <optional>
#include <string_view>

namespace hangtrace {

using Seconds = std::chrono::duration<double>;

// Takes lower-case text: seconds alone ("90"), numbers with falling units ("1h30m", "60 sec"), or Slurm's
// "HH:MM:SS" and "D-HH:MM:SS".
std::optional<Seconds> parse_duration(std::string_view text);

// Whether it lacks only a unit to be a duration, as "10:00" and "1h30" do.
bool is_ambiguous_duration(std::string_view text);

}  // namespace hangtrace
