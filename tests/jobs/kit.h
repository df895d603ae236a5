// What the jobs are made of. A job is one rank's program on the driver API and NCCL; it knows nothing of
// hangtrace. It reads RANK, WORLD_SIZE, CULPRIT (the rank that goes wrong) and JOB_DIR (a new shared folder).
#pragma once

#include <cuda.h>
#include <nccl.h>

#include <cstddef>
#include <map>
#include <source_location>
#include <string>

namespace hangtrace::jobs {

// Throws unless CUDA or NCCL returned success.
void check(int result, std::source_location call = std::source_location::current());

// Writes a line to standard output at once.
void say(const std::string& line);

// Says "waiting at NAME" and blocks in read() until a byte comes on standard input.
void wait_at(const std::string& name);

// Holds the stream for ever, as a kernel that never ends would.
void stall(CUstream stream);

CUstream new_stream();

// A member of the communicator of all ranks. Nothing is released at the end unless the job does so.
struct Rank {
  // The elements of one operation. Each buffer holds that many per rank.
  static constexpr size_t kCount = 64;

  int rank = 0;
  int ranks = 0;
  bool culprit = false;
  ncclComm_t comm = nullptr;
  CUstream stream = nullptr;
  float* input = nullptr;  // every element is rank + 1
  float* output = nullptr;

  // Blocks until all ranks have joined.
  static Rank join();

  void all_reduce() const;
  // Receives from the previous rank and sends to the next. It needs an open group.
  void pass_along_ring() const;
  void synchronize() const;
  // Synchronises, and says the first element of the output.
  void say_result(const std::string& label) const;
  // Connects the ranks with one AllReduce, and then waits at "start".
  void warm_up() const;
  // Waits at "load_batch" in the culprit only.
  void load_batch() const;
};

using Jobs = std::map<std::string, void (*)(const Rank&)>;
Jobs healthy_jobs();
Jobs faulty_jobs();
Jobs ring_jobs();

}  // namespace hangtrace::jobs
