// How NCCL finds a profiler plugin when NCCL_PROFILER_PLUGIN names none.
#pragma once

namespace hangtrace {

constexpr const char* kDefaultProfiler = "libnccl-profiler.so";

// Failing that, it looks for these in its net plugin. The last two are yet to come.
constexpr const char* kProfilerSymbols[] = {"ncclProfiler_v1", "ncclProfiler_v2", "ncclProfiler_v3",
                                            "ncclProfiler_v4", "ncclProfiler_v5", "ncclProfiler_v6",
                                            "ncclProfiler_v7", "ncclProfiler_v8"};

}  // namespace hangtrace
