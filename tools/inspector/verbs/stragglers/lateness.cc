#include "tools/inspector/verbs/stragglers/lateness.h"

#include "tools/inspector/verbs/stragglers/samples.h"

namespace hangtrace::inspector::stragglers {
namespace {

using Samples = std::vector<Sample>;

Seconds least(const Samples& samples, Seconds Sample::* member) {
  return std::ranges::min(samples, {}, member).*member;
}

// A rank that is not timed counts as the latest, so that the middle is never taken for earlier than it was.
Seconds middle_of(std::vector<Seconds> arrivals, int32_t size) {
  const auto middle = arrivals.begin() + (size - 1) / 2;
  std::ranges::nth_element(arrivals, middle);
  return *middle;
}

class Judge {
 public:
  Judge(const Timings& timings, uint64_t id, Communicator& communicator, Seconds threshold, Lateness& found)
      : timings_(timings), id_(id), communicator_(communicator), threshold_(threshold), found_(found) {}

  void run() && {
    measure_blur();
    for_each_position(communicator_.collectives, [&](const Samples& samples) {
      if (!timings_.kinds[samples[0].kind].meeting) {
        rooted_.push_back({samples, std::ranges::max(samples, {}, &Sample::time).time});
        return;
      }
      if (has_enough(samples)) compare(samples);
      rooted_.clear();
    });
  }

 private:
  struct Rooted {
    Samples samples;
    Seconds longest;
  };

  [[nodiscard]] bool has_enough(const Samples& samples) const {
    return std::ssize(samples) > (communicator_.size - 1) / 2 + 1;
  }

  // Ranks do not finish at quite the same moment: the root of a tree is done in half the time of its leaves.
  // So a difference means nothing until it exceeds the transfer itself, and the way that varies.
  void measure_blur() {
    std::map<uint32_t, std::vector<Seconds>> transfers;
    for_each_position(communicator_.collectives, [&](const Samples& samples) {
      if (timings_.kinds[samples[0].kind].meeting && has_enough(samples))
        transfers[samples[0].kind].push_back(least(samples, &Sample::time));
    });
    for (auto& [kind, times] : transfers) {
      const Seconds usual = median(times);
      for (Seconds& time : times) time = std::chrono::abs(time - usual);
      blur_[kind] = usual + 3 * median(times);
      latency_ = std::min(latency_, usual);
    }
  }

  // A rooted collective lets some ranks go early, so its times alone prove nothing. But a rank that it lets
  // go waits the longer in the next meeting, and the sum of the two is as telling as a meeting's time.
  void compare(const Samples& samples) {
    Seconds longest{};
    for (const Sample& sample : samples) longest = std::max(longest, sample.time + sample.in_rooted);
    const Seconds least_elsewhere = least(samples, &Sample::elsewhere);
    const Seconds least_carried = least(samples, &Sample::carried);
    std::vector<Seconds> arrivals;  // after the first rank's
    std::vector<Seconds> unexcused;
    for (const Sample& sample : samples) {
      const Seconds excuse = (sample.elsewhere - least_elsewhere) + (sample.carried - least_carried);
      arrivals.push_back(longest - sample.time - sample.in_rooted);
      unexcused.push_back(std::max(arrivals.back() - excuse, Seconds{}));
    }
    const Seconds usual = middle_of(arrivals, communicator_.size);
    const Seconds usual_unexcused = middle_of(unexcused, communicator_.size);
    const Seconds blur = std::max(blur_.at(samples[0].kind), least(samples, &Sample::time)) +
                         latency_ * static_cast<float>(rooted_.size());
    const Seconds threshold = std::max(threshold_, blur);

    std::vector<Seconds> delays(samples.size());
    Contest contest(samples.size());
    for (size_t i = 0; i < samples.size(); ++i) {
      Record& record = found_.ranks[samples[i].rank];
      const Seconds own = unexcused[i] - usual_unexcused;
      // The excuse is a sum of measurements too, and a long one is not exact.
      if (own <= threshold + (arrivals[i] - unexcused[i]) / 10) {
        record.held_up += arrivals[i] - usual > threshold ? 1 : 0;
      } else if (!samples[i].complete) {
        ++record.undecided;
        record.undecided_share += share_of(own);
      } else {
        const Sample at = first_late(samples[i], own);
        record.late_at[{timings_.kinds[at.kind].call, at.site}].add(own, id_);
        contest.add(own);
        delays[i] = own;
      }
    }
    for (size_t i = 0; i < samples.size(); ++i)
      found_.ranks[samples[i].rank].note(contest, delays[i], share_of(delays[i]));
    ++found_.compared;
    found_.with_a_late_rank += contest.late[0] != 0 ? 1 : 0;
  }

  [[nodiscard]] float share_of(Seconds delay) const {
    return delay > Seconds{} ? delay / std::max(communicator_.span, delay) : 0;
  }

  // The first launch since the last meeting in which another rank waited for much of this one's delay.
  [[nodiscard]] Sample first_late(const Sample& meeting, Seconds delay) const {
    for (const Rooted& rooted : rooted_) {
      const auto own = std::ranges::lower_bound(rooted.samples, meeting.rank, {}, &Sample::rank);
      if (own != rooted.samples.end() && own->rank == meeting.rank && rooted.longest - own->time > delay / 2)
        return *own;
    }
    return meeting;
  }

  const Timings& timings_;
  uint64_t id_;
  Communicator& communicator_;
  Seconds threshold_;
  Lateness& found_;
  std::map<uint32_t, Seconds> blur_;  // by kind
  Seconds latency_ = Seconds::max();
  std::vector<Rooted> rooted_;  // since the last meeting
};

}  // namespace

Lateness find_lateness(Timings& timings, size_t ranks, Seconds threshold) {
  Lateness found{.ranks = std::vector<Record>(ranks)};
  for (auto& [id, communicator] : timings.communicators) {
    found.meetings += communicator.meetings;
    Judge(timings, id, communicator, threshold, found).run();
  }
  return found;
}

}  // namespace hangtrace::inspector::stragglers
