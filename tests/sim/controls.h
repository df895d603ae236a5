// Controls of the simulated CUDA and NCCL. The functions are weak, so a program that uses them still loads
// with the real libraries, where they are null.
//
//   SIM_DIR=FOLDER          where ranks meet (default: $TMPDIR or /tmp); a file stays behind only if a job
//                           is killed while it creates a communicator
//   SIM_FAIL=NAME[:N],...   these driver calls fail, always or only the Nth time; names carry no _v2
//   SIM_CALLS_FILE=FILE     receives a line "NAME COUNT" per driver call and per kernel at exit, and for
//                           "dependent_launch" and "dependent_edge", which is such a launch in a capture
//   SIM_CALLER=TEXT         only driver calls from a library whose path holds TEXT are counted or fail
//   SIM_PTX_VERSION=N       what CU_FUNC_ATTRIBUTE_PTX_VERSION gives (default: 90)
//   SIM_DRIVER_VERSION=N    what cuDriverGetVersion gives (default: the header's)
//   SIM_OLD_DRIVER=1        a module has to be PTX of CUDA 12.0, for no later GPU than SIM_PTX_VERSION
//   SIM_GPU_CORE=FILE       what the driver writes when it is asked for a core
//   SIM_NCCL_VERSION=N      what ncclGetVersion gives (default: the header's)
//   SIM_LAST_ERROR=TEXT     what ncclGetLastError gives
//   SIM_NETWORK=1           each rank is a node, and has a proxy thread that a profiler plugin hears of
//   SIM_COLLNET=1           which also hears of operations that have no steps
//   SIM_LAUNCH_DELAY_MS=N   how late a non-blocking call starts its work (default: 1)
//   SIM_EAGER_SENDS=1       a small send finishes before its receive starts, as over a buffered transport
//   SIM_IGNORE_SIZES=1      operations finish although their ranks differ in bytes, as small ones may
//   SIM_EXPANDS=1           an AlltoAll is sends and receives
//   SIM_CAPTURE_WAITS=1     a call in a capture waits for every peer to make one, as with NVSwitch
//   SIM_DESTROY_WAITS=1     Finalize and Destroy wait for every peer to call one of them
//   SIM_DESTROY_HANGS=1     Destroy never returns, as while a graph of the communicator exists
//   SIM_ABORT_HANGS=1       Abort never returns
#pragma once

#include <cstdint>

struct ncclComm;

enum class SimProxy : uint8_t { Runs, Stops, Exits };

extern "C" {

// Stops the device's streams. Later calls give the error SIM_FAULT, or else CUDA_ERROR_ILLEGAL_ADDRESS, until
// its context is reset. A host function may call this, to fault at a given place in a stream.
[[gnu::weak]] void sim_fault_device(int device);

// How often the named driver call was made or the named kernel launched; null gives all driver calls.
// The simulated NCCL makes none.
[[gnu::weak]] uint64_t sim_driver_calls(const char* name);

// While stopped, this process's operations start on their streams and move nothing, so its peers wait too.
[[gnu::weak]] void sim_stop_network(bool stopped);

// These two are for SIM_NETWORK. The steps of that member of any communicator no longer reach this process.
[[gnu::weak]] void sim_cut_link(int sender);
// What this process's proxies do when they next have work.
[[gnu::weak]] void sim_set_proxy(SimProxy fate);

// Sets the ncclResult_t that ncclCommGetAsyncError gives. Stuck operations stay stuck.
[[gnu::weak]] void sim_set_async_error(ncclComm* comm, int error);
}
