#include "tests/sim/nccl/group.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <thread>
#include <utility>

#include "tests/sim/background.h"
#include "tests/sim/environment.h"

namespace hangtrace::sim::nccl {
namespace {

struct Launch {
  CommunicatorPtr comm;
  std::vector<cuda::StreamPtr> streams;
  std::vector<Operation> operations;
};

struct Group {
  int depth = 0;
  ncclResult_t error = ncclSuccess;
  std::optional<bool> blocking;
  std::set<CommunicatorPtr> members;
  std::vector<std::function<void()>> jobs;
  std::vector<Launch> launches;
};

// A plain pointer, because exit handlers make calls after the main thread's thread_local objects are gone.
thread_local Group* open_group = nullptr;

void add_member(const CommunicatorPtr& comm, bool blocking) {
  require(open_group->blocking.value_or(blocking) == blocking);
  open_group->blocking = blocking;
  open_group->members.insert(comm);
}

Pipe& pipe_of(const Communicator& comm, const Operation& operation) {
  return operation.kind == Kind::kSend ? comm.fabric->pipe(comm.rank, operation.peer)
                                       : comm.fabric->pipe(operation.peer, comm.rank);
}

bool all_have(Contact contact, const Launch& launch) {
  return std::ranges::all_of(launch.operations, [&](const Operation& operation) {
    if (operation.collective()) return launch.comm->fabric->all_posted(Topic::kConnect, 1);
    const Pipe& pipe = pipe_of(*launch.comm, operation);
    return pipe.sender >= contact && pipe.receiver >= contact;
  });
}

void connect(const Launch& launch) {
  const Communicator& comm = *launch.comm;
  for (const Contact contact : {Contact::Come, Contact::Connected}) {
    for (const Operation& operation : launch.operations) {
      if (operation.collective()) {
        comm.fabric->board(Topic::kConnect, comm.rank).posted = 1;
      } else {
        Pipe& pipe = pipe_of(comm, operation);
        std::atomic<Contact>& end = operation.kind == Kind::kSend ? pipe.sender : pipe.receiver;
        end = std::max(end.load(), contact);
      }
    }
    comm.fabric->ring();
    comm.wait_until([&] { return all_have(contact, launch); });
  }
}

void require_self_sends_paired(const Launch& launch) {
  int unpaired = 0;
  for (const Operation& operation : launch.operations) {
    if (operation.collective() || operation.peer != launch.comm->rank) continue;
    unpaired += operation.kind == Kind::kSend ? 1 : -1;
  }
  require(unpaired == 0, ncclInvalidUsage);
}

// One thread may drive several ranks that wait for each other, so the jobs cannot take turns.
void run_together(const std::vector<std::function<void()>>& jobs) {
  if (jobs.size() == 1) {
    jobs.front()();
    return;
  }
  std::vector<ncclResult_t> results(jobs.size());
  std::vector<std::thread> threads;
  threads.reserve(jobs.size());
  for (size_t index = 0; index < jobs.size(); ++index) {
    threads.emplace_back([&, index] { results[index] = attempt(jobs[index]); });
  }
  for (std::thread& thread : threads) thread.join();
  for (const ncclResult_t result : results) require(result == ncclSuccess, result);
}

void carry_out(const Group& group) {
  std::vector<std::function<void()>> jobs = group.jobs;
  for (const Launch& launch : group.launches) {
    require_self_sends_paired(launch);
    if (!all_have(Contact::Connected, launch)) jobs.emplace_back([&launch] { connect(launch); });
    if (number_setting("SIM_CAPTURE_WAITS") != 0 && cuda::is_capturing(launch.streams.front()))
      jobs.emplace_back([&launch] { launch.comm->meet(Topic::kWindow); });
  }
  run_together(jobs);
  for (const Launch& launch : group.launches) {
    const CUresult result =
        cuda::launch(launch.streams, launch.comm->order,
                     [comm = launch.comm, operations = launch.operations] { run_kernel(*comm, operations); });
    require(result != CUDA_ERROR_STREAM_CAPTURE_MERGE, ncclInvalidUsage);
    require(result == CUDA_SUCCESS, ncclUnhandledCudaError);
  }
}

void carry_out_later(const std::shared_ptr<Group>& group) {
  for (const CommunicatorPtr& comm : group->members) comm->in_progress = true;
  const std::chrono::milliseconds delay(number_setting("SIM_LAUNCH_DELAY_MS", 1));
  in_background("sim nccl group", [group, delay] {
    std::this_thread::sleep_for(delay);
    const ncclResult_t result = attempt([&] { carry_out(*group); });
    for (const CommunicatorPtr& comm : group->members) {
      if (result != ncclSuccess && !comm->aborted) comm->error = result;
      comm->in_progress = false;
      comm->in_progress.notify_all();
    }
  });
}

}  // namespace

void start_group() {
  if (open_group == nullptr) open_group = new Group;
  ++open_group->depth;
}

ncclResult_t end_group(Launching launching) {
  if (open_group == nullptr) return ncclInvalidUsage;
  if (--open_group->depth > 0) return ncclSuccess;
  const std::shared_ptr<Group> group(std::exchange(open_group, nullptr));
  if (group->error != ncclSuccess) return group->error;
  if (launching == Launching::kNo) group->launches.clear();
  if (group->blocking.value_or(true)) return attempt([&] { carry_out(*group); });
  carry_out_later(group);
  return ncclInProgress;
}

ncclResult_t grouped(const std::function<void()>& body) {
  start_group();
  const ncclResult_t own = attempt(body);
  if (own != ncclSuccess) open_group->error = own;
  const ncclResult_t whole = end_group(Launching::kYes);
  return own != ncclSuccess ? own : whole;
}

ncclResult_t grouped(ncclComm_t handle, const std::function<void()>& body) {
  ncclResult_t result = grouped(body);
  CommunicatorPtr comm;
  if (attempt([&] { comm = find(handle); }) != ncclSuccess || comm->blocking) return result;
  if (result == ncclSuccess || result == ncclInProgress) {
    ncclCommGetAsyncError(handle, &result);
  } else if (!comm->revoked) {
    comm->error = result;
  }
  return result;
}

void add_operation(const CommunicatorPtr& comm, const Operation& operation, cudaStream_t stream) {
  const cuda::StreamPtr found = cuda::find_stream(stream, comm->device);
  require(found != nullptr, ncclUnhandledCudaError);
  add_member(comm, comm->blocking);
  std::vector<Launch>& launches = open_group->launches;
  auto launch = std::ranges::find(launches, comm, &Launch::comm);
  if (launch == launches.end()) launch = launches.insert(launch, {.comm = comm});
  if (std::ranges::count(launch->streams, found) == 0) launch->streams.push_back(found);
  launch->operations.push_back(operation);
}

void add_job(const CommunicatorPtr& comm, std::function<void()> job, Waiting waiting) {
  add_member(comm, comm->blocking || waiting == Waiting::kAlways);
  open_group->jobs.push_back(std::move(job));
}

}  // namespace hangtrace::sim::nccl
