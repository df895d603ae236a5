// Programs for the model: what each rank calls, in which order and on which stream.
#pragma once

#include <vector>

#include "tests/property/dice.h"

namespace hangtrace::model {

constexpr Duration kNever = Duration::max();
constexpr int kStreams = 4;

struct Request {
  int communicator = 0;
  Arguments arguments;

  [[nodiscard]] Flow flow() const { return traits(arguments.call).flow; }
};

// One call, or one group of calls.
struct Step {
  std::vector<Request> requests;
  int stream = 0;
  Duration think{};           // on the host, before the call
  Duration kernel{};          // on the stream, before the call
  Duration transfer{};        // once the peers are there
  bool joins = false;         // its stream first waits for the rank's other streams
  bool synchronises = false;  // the host then waits for its stream

  [[nodiscard]] bool creates() const { return requests.front().flow() == Flow::Creation; }
  // A barrier of another library, among the members of a communicator.
  [[nodiscard]] bool is_outside() const { return requests.front().flow() == Flow::Outside; }
};

struct Process {
  std::vector<Step> steps;
  bool exits = false;  // once its GPU is idle; otherwise it stays, doing nothing
  int exit_status = 0;
  Duration halts = kNever;  // killed or frozen
};

struct Program {
  std::vector<std::vector<int>> communicators;  // their members' global ranks; the first has all
  std::vector<Process> ranks;
  bool one_stream = false;
  bool connects_lazily = false;  // a channel's first call blocks the host until the peers make theirs
  bool buffers = false;          // a sender or a broadcast's root may finish before its receivers start
  bool mismatch_hangs = false;   // otherwise it finishes with wrong data
  bool waits_outside = false;
  Duration network_stops = kNever;

  [[nodiscard]] int rank_in(int communicator, int global_rank) const;
};

// The size of a program. It has data * pipeline * tensor ranks.
struct Outline {
  int data = 2;
  int pipeline = 1;
  int tensor = 1;
  int phases = 1;
  int iterations = 1;
  bool outside = false;  // it has barriers outside NCCL, and its ranks may have a second thread
};

// Every rank's steps follow one global order, so the program cannot deadlock.
Program generate(const Outline& outline, Dice& dice);

}  // namespace hangtrace::model
