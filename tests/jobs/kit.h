// What the jobs are made of. A job is one rank's program on the driver API and NCCL; it knows nothing of
// hangtrace. It reads RANK, WORLD_SIZE, CULPRIT (the rank that goes wrong) and JOB_DIR (a new shared folder).
// Other JOB_* variables choose a job's variant. With JOB_NONBLOCKING=1 its communicators are non-blocking.
#pragma once

#include <cuda.h>
#include <nccl.h>

#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <source_location>
#include <string>

namespace hangtrace::jobs {

constexpr size_t kCount = 64;  // the elements of one operation; each buffer holds that many per rank

using Text = const std::string&;

// Throws unless CUDA or NCCL returned success.
void check(int result, std::source_location call = std::source_location::current());

// The value of JOB_NAME, or nothing.
std::string option(const std::string& name);

// Throws if the job runs on the real libraries, where the controls of the simulation are null.
void require_simulation();

// Writes a line to standard output at once.
void say(const std::string& line);

// Says "waiting at NAME" and blocks in read() until a byte comes on standard input.
void wait_at(const std::string& name);

// Holds the stream for ever, as a kernel that never ends would.
void stall(CUstream stream);

// Holds the stream for that long.
void keep_busy(CUstream stream, std::chrono::milliseconds time);

CUstream new_stream();

// Hand an id to the other processes. A name serves once, and fetching blocks until it is published.
void publish_id(const std::string& name, const ncclUniqueId& id);
ncclUniqueId fetch_id(const std::string& name);

// A member of the communicator of all ranks. Nothing is released at the end unless the job does so.
struct Rank {
  int rank = 0;
  int ranks = 0;
  bool culprit = false;
  ncclComm_t comm = nullptr;
  CUstream stream = nullptr;
  float* input = nullptr;  // every element is rank + 1
  float* output = nullptr;

  // This process's rank with no communicator yet. NCCL is not called.
  static Rank alone();
  // The same for any rank. Its GPU becomes the thread's current one.
  static Rank alone(int rank, int ranks);
  // Blocks until all ranks have joined a new communicator of that name.
  [[nodiscard]] Rank join(const std::string& name = "world") const;

  // Checks an NCCL call's result, and polls until a non-blocking call has done its work.
  void await(ncclResult_t result, std::source_location call = std::source_location::current()) const;

  void all_reduce(size_t count = kCount, ncclDataType_t type = ncclFloat32) const;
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

// For a scripted job. They act on `self` as it is when they run.
using Steps = std::map<std::string, std::function<void(const std::string& argument)>>;
Steps outgrowing_steps(const Rank& self);
Steps process_steps(const Rank& self);
Steps rare_call_steps(const Rank& self);

using Jobs = std::map<std::string, void (*)(const Rank&)>;
Jobs healthy_jobs();
Jobs faulty_jobs();
Jobs ring_jobs();
Jobs burst_jobs();
Jobs careless_jobs();
Jobs casualty_jobs();
Jobs chain_jobs();
Jobs graph_jobs();
Jobs lifetime_jobs();
Jobs link_jobs();
Jobs mismatch_jobs();
Jobs paced_jobs();
// These get a rank that is alone, and create their communicators themselves.
Jobs creation_jobs();
Jobs scripted_jobs();
Jobs shared_process_jobs();

}  // namespace hangtrace::jobs
