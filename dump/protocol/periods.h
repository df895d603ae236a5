// Every period of the protocol. Those that the analysis shares are in dump/format/periods.h.
#pragma once

#include "dump/format/periods.h"

namespace hangtrace {

// A reading of the process's monotonic clock, as its pulse is.
using Time = Duration;
constexpr Time kLongAgo{-(int64_t{1} << 61)};
constexpr Time kNever{int64_t{1} << 61};

struct Periods {
  using Milliseconds = std::chrono::milliseconds;
  using Microseconds = std::chrono::microseconds;

  Duration timeout;
  int32_t ranks = 0;

  // A spokesman.
  Duration heartbeat = heartbeat_period(timeout);
  Duration tick = heartbeat / 2;  // it reads the notice this often
  // It makes an extra visit at most this often, which keeps a large job under 5,000 a second.
  Duration gap = std::min<Duration>(std::max<Duration>(ranks * Microseconds(30), Milliseconds(50)), tick);
  // Its neighbours speak for themselves after this, which leaves time before they look silent.
  Duration takeover = stale_after(timeout) * 3 / 5;
  Duration frozen = std::min(std::max<Duration>(heartbeat, Milliseconds(1000)), takeover);  // with no pulse
  Duration straggler = std::max<Duration>(tick / 2, Milliseconds(750));  // it waits for their stacks

  Duration gathering = tick / 8;  // and for more of those that they take by themselves
  Duration ask_poll = ranks <= 4096 ? tick : heartbeat;

  // Silence.
  Duration late = 2 * heartbeat;
  Duration stale = stale_after(timeout);
  // Twice the default of NFS's and gcsfuse's caches. It counts until the folder has been seen to be quicker.
  Duration longest_lag = std::chrono::minutes(2);

  // After a death, a launcher may end the other ranks at any moment.
  Duration alarm_poll = std::min<Duration>(tick, Milliseconds(1000));
  Duration eager_for = Milliseconds(5000);
  Duration eager_beat = std::max(gap, std::min<Duration>(tick, Milliseconds(250)));
  Duration doomed =
      Milliseconds(1500) + eager_beat;  // a node that is not heard again by then does not report

  // The reporter.
  Duration troubled_survey = timeout / 32;
  Duration growing_survey = std::min<Duration>(troubled_survey, Milliseconds(1000));
  Duration urgent_survey = std::min<Duration>(timeout / 128, Milliseconds(250));
  Duration batch = std::min<Duration>(tick / 2, Milliseconds(250));  // of reading, between its other duties
  Duration longest_batch = heartbeat * 3 / 2;
  Duration judging = ranks * Microseconds(12);  // twice what an analysis takes
  Duration trouble = timeout / 2;               // a wait this long may become a hang
  Duration provisional = timeout / 12;          // a doubtful finding has to last
  Duration doubt = settled_after(timeout);      // and one that would replace a report
  Duration collect = std::max<Duration>(heartbeat, Milliseconds(2000));
  Duration collect_for_a_death = std::min<Duration>(tick + Milliseconds(1500), Milliseconds(5250));

  // Ending the job.
  Duration countdown = heartbeat + 2 * gap + Milliseconds(650);
  Duration decision = 2 * gap + Milliseconds(1900);  // the others end this much later, unless told
  Duration last_dump = Milliseconds(400);

  // A process by itself.
  // Ranks exit together, so those of a large job spread their last dumps over this.
  Duration exit_spread =
      ranks <= 256 ? Duration{} : std::min<Duration>(ranks * Microseconds(200), Milliseconds(1000));
};

}  // namespace hangtrace
