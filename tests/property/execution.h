// Runs a program on a model of hosts, in-order streams and NCCL, and keeps the time of everything.
#pragma once

#include "tests/property/program.h"

namespace hangtrace::model {

// A request with its place in the execution.
struct Slot {
  int step = 0;
  Request request;
  int queue = 0;
  uint64_t position = 0;
};

// One rank's requests on one channel.
struct Queue {
  int rank = 0;
  int communicator = 0;
  Flow flow = Flow::Collective;
  int peer = 0;
  std::vector<int> slots;     // by position
  std::vector<int> partners;  // the queues that it pairs with
};

struct Times {
  Duration entered = kNever;
  Duration returned = kNever;
  Duration reached = kNever;  // by its stream
  Duration started = kNever;  // later, if its communicator was busy on another stream
  Duration finished = kNever;
};

struct Timeline {
  std::vector<Slot> slots;
  std::vector<Times> steps;
  Duration exited = kNever;
  Duration halted = kNever;
};

struct Execution {
  std::vector<Timeline> ranks;
  std::vector<Queue> queues;
  Duration end{};  // nothing happens later

  // Both accept a position that the program does not have: null, and a step that never happens.
  [[nodiscard]] const Slot* slot(const Queue& queue, uint64_t position) const;
  [[nodiscard]] Times times(const Queue& queue, uint64_t position) const;
  // Whether the rank still runs, in a call that never finishes.
  [[nodiscard]] bool is_stuck(int rank) const;
};

// Whether NCCL lets two calls meet. The analysis relies on signature(), so the model does not.
bool agree(const Arguments& one, const Arguments& other);

Execution execute(const Program& program);

// The longest that a step at the head of its stream waits for something that does happen.
Duration longest_wait(const Execution& execution, const Program& program);

// Changes the unit of time.
void stretch(Execution& execution, double factor);

}  // namespace hangtrace::model
