// Groups. Every call that has work to do is a group of its own unless the thread has one open, and the
// outermost end does the work: first the host jobs, all at once, and then one launch per communicator.
#pragma once

#include <functional>

#include "tests/sim/nccl/operation.h"

namespace hangtrace::sim::nccl {

enum class Launching : bool { kNo, kYes };

// Destroy and Abort block even on a non-blocking communicator.
enum class Waiting : bool { kAsConfigured, kAlways };

void start_group();
ncclResult_t end_group(Launching launching);

// Runs `body` inside a group. If it fails, so does the whole group.
ncclResult_t grouped(const std::function<void()>& body);
// The same, but a non-blocking communicator's state is the result.
ncclResult_t grouped(ncclComm_t handle, const std::function<void()>& body);

// These add to the calling thread's open group.
void add_operation(const CommunicatorPtr& comm, const Operation& operation, cudaStream_t stream);
void add_job(const CommunicatorPtr& comm, std::function<void()> job,
             Waiting waiting = Waiting::kAsConfigured);

}  // namespace hangtrace::sim::nccl
