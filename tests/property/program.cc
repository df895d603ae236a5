#include "tests/property/program.h"

#include <algorithm>

namespace hangtrace::model {
namespace {

using namespace std::chrono_literals;

enum class Pattern : uint8_t { Collective, TwoCollectives, Forward, Backward, Ring, AllToAll };

// Communicators that hold every rank once between them.
using Family = std::vector<int>;

struct Phase {
  Pattern pattern = Pattern::Collective;
  int family = 0;
  int second_family = 0;
  Arguments first;
  Arguments second;
};

Arguments draw_collective(Dice& dice) {
  return {.count = dice.one_of<uint64_t>({8, 8, 1024, 1 << 20}),
          .peer = dice.below(64),
          .call = dice.percent(40) ? Call::AllReduce : static_cast<Call>(dice.between(1, 8)),
          .type = dice.one_of<uint8_t>({2, 6, 7, 9}),
          .reduction = dice.one_of<uint8_t>({0, 0, 2, kUserReduction})};
}

class Generator {
 public:
  Generator(const Outline& outline, Dice& dice) : outline_(outline), dice_(dice) {}

  Program generate() && {
    const int ranks = outline_.data * outline_.pipeline * outline_.tensor;
    program_.ranks.resize(ranks);
    program_.one_stream = dice_.percent(40);
    program_.connects_lazily = dice_.percent(50);
    program_.buffers = dice_.percent(40);
    program_.mismatch_hangs = dice_.percent(50);
    program_.waits_outside = outline_.outside;
    const int exiting = dice_.one_of({0, 50, 100});
    for (Process& process : program_.ranks) process.exits = dice_.percent(exiting);

    add_family(ranks, 1);
    add_family(outline_.tensor, 1);
    add_family(outline_.pipeline, outline_.tensor);
    add_family(outline_.data, outline_.tensor * outline_.pipeline);
    if (dice_.percent(30)) add_family(ranks, 1);

    std::vector<Phase> phases(outline_.phases);
    std::ranges::generate(phases, [this] { return draw_phase(); });
    for (int i = 0; i < outline_.iterations; ++i) {
      for (const Phase& phase : phases) {
        add_phase(phase);
        if (outline_.outside && dice_.percent(60)) add_barriers(dice_.below(families_.size()));
      }
    }
    return std::move(program_);
  }

 private:
  void add_family(int size, int stride) {
    if (size < 2) return;
    Family& family = families_.emplace_back();
    const bool reversed = families_.size() > 1 && dice_.percent(20);
    for (int first = 0; first < std::ssize(program_.ranks); ++first) {
      if (first / stride % size != 0) continue;
      const auto communicator = static_cast<int>(program_.communicators.size());
      family.push_back(communicator);
      std::vector<int>& members = program_.communicators.emplace_back();
      for (int i = 0; i < size; ++i) members.push_back(first + (reversed ? size - 1 - i : i) * stride);
      for (const int rank : members) add_step(rank, 0, {{communicator, {.call = Call::CommInitRank}}});
    }
  }

  Phase draw_phase() {
    Phase phase{dice_.percent(45) ? Pattern::Collective : static_cast<Pattern>(dice_.between(1, 5)),
                dice_.below(families_.size()), dice_.below(families_.size()), draw_collective(dice_),
                draw_collective(dice_)};
    // Large exchanges are slow to model, but only they overflow a heartbeat.
    const size_t size = program_.communicators[families_[phase.family].front()].size();
    if (phase.pattern == Pattern::AllToAll && size > 8 && (size > 40 || dice_.percent(90)))
      phase.pattern = Pattern::Ring;
    return phase;
  }

  Duration draw_time() { return dice_.up_to(dice_.percent(slow_) ? 1000ms : 10ms) + 1ms; }

  void add_step(int rank, int family, std::vector<Request> requests) {
    const int stream = stream_per_family_ ? family % kStreams : dice_.below(kStreams);
    program_.ranks[rank].steps.push_back({.requests = std::move(requests),
                                          .stream = program_.one_stream ? 0 : stream,
                                          .think = fast_hosts_ ? 10us : draw_time(),
                                          .kernel = draw_time(),
                                          .transfer = draw_time(),
                                          .joins = dice_.percent(joining_),
                                          .synchronises = dice_.percent(synchronising_)});
  }

  // What NCCL ignores differs between ranks, and data that is only moved may be given as bytes.
  Request request(int communicator, Arguments arguments) {
    const CallTraits& call = traits(arguments.call);
    arguments.peer %= static_cast<int>(program_.communicators[communicator].size());
    if (call.flow == Flow::Collective && !call.rooted) arguments.peer = 0;
    if (!call.reduces) arguments.reduction = 0;
    if (!call.reduces && dice_.percent(20)) {
      arguments.count = bytes(arguments);
      arguments.type = 1;
    }
    return {communicator, arguments};
  }

  [[nodiscard]] int communicator_of(int rank, int family) const {
    return *std::ranges::find_if(families_[family], [&](int communicator) {
      return std::ranges::count(program_.communicators[communicator], rank) != 0;
    });
  }

  void add_phase(const Phase& phase) {
    for (const int communicator : families_[phase.family]) {
      const std::vector<int>& members = program_.communicators[communicator];
      for (int i = 0; i < std::ssize(members); ++i) add_part(phase, communicator, i);
    }
  }

  void add_barriers(int family) {
    const Call library = dice_.one_of({Call::Gloo, Call::Mpi, Call::Store});
    for (const int communicator : families_[family]) {
      for (const int rank : program_.communicators[communicator])
        add_step(rank, family, {{communicator, {.peer = -1, .call = library}}});
    }
  }

  void add_part(const Phase& phase, int communicator, int index) {
    const int rank = program_.communicators[communicator][index];
    const auto size = static_cast<int>(program_.communicators[communicator].size());
    const auto add = [&](std::vector<Request> requests) {
      add_step(rank, phase.family, std::move(requests));
    };
    const auto transfer = [&](Call call, int peer) {
      return request(communicator, {phase.first.count, peer + size, call, phase.first.type});
    };
    switch (phase.pattern) {
      case Pattern::Collective:
        add({request(communicator, phase.first)});
        break;
      case Pattern::TwoCollectives:
        add({request(communicator, phase.first),
             request(communicator_of(rank, phase.second_family), phase.second)});
        break;
      case Pattern::Forward:
        if (index > 0) add({transfer(Call::Recv, index - 1)});
        if (index + 1 < size) add({transfer(Call::Send, index + 1)});
        break;
      case Pattern::Backward:
        if (index + 1 < size) add({transfer(Call::Recv, index + 1)});
        if (index > 0) add({transfer(Call::Send, index - 1)});
        break;
      case Pattern::Ring:
      case Pattern::AllToAll: {
        std::vector<Request> group;
        const bool all = phase.pattern == Pattern::AllToAll;
        for (int distance = all ? 0 : 1; distance < (all ? size : 2); ++distance) {
          group.push_back(transfer(Call::Send, index + distance));
          group.push_back(transfer(Call::Recv, index - distance));
        }
        if (dice_.percent(50)) std::ranges::reverse(group);
        add(std::move(group));
      }
    }
  }

  const Outline& outline_;
  Dice& dice_;
  Program program_;
  std::vector<Family> families_;
  bool stream_per_family_ = dice_.percent(70);
  bool fast_hosts_ = dice_.percent(40);
  int slow_ = dice_.one_of({0, 5, 30});  // this and the two below are percentages of the steps
  int joining_ = dice_.one_of({0, 30, 100});
  int synchronising_ = dice_.one_of({0, 20, 100});
};

}  // namespace

int Program::rank_in(int communicator, int global_rank) const {
  const std::vector<int>& members = communicators[communicator];
  return static_cast<int>(std::ranges::find(members, global_rank) - members.begin());
}

Program generate(const Outline& outline, Dice& dice) { return Generator(outline, dice).generate(); }

}  // namespace hangtrace::model
