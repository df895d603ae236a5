#include "tools/benchmarks/synthetic_detail.h"

#include <map>

namespace hangtrace::synthetic {
namespace {

// As Frame::module numbers them.
constexpr uint32_t kLibc = 1;
constexpr uint32_t kPython = 2;
constexpr uint32_t kTorch = 3;
constexpr uint32_t kCuda = 4;
constexpr uint32_t kNccl = 5;

Frame python(const char* function, const char* file, uint32_t line) {
  return {.function = function, .file = file, .line = line};
}

Stack in_main_thread(std::vector<Frame> native, std::vector<Frame> inner, uint32_t line) {
  native.insert(native.end(),
                {{kPython, 0x1211f4, "_PyEval_EvalFrameDefault"}, {kPython, 0x2a9c10, "Py_RunMain"}});
  inner.insert(inner.end(),
               {python("step", "/srv/llm/train.py", line), python("<module>", "/srv/llm/train.py", 301)});
  return {std::move(native), std::move(inner)};
}

Stack call_site(uint32_t site, Call call) {
  const std::string name(traits(call).name);
  return in_main_thread(
      {{kTorch, 0xf31a00 + 0x400 * static_cast<uint64_t>(call)}},
      {python(name.c_str(), "/opt/lib/site-packages/torch/distributed/distributed_c10d.py", 2810)},
      200 + 4 * site);
}

Thread main_thread(uint32_t pid, Doing doing) {
  if (doing == Doing::Loading) {
    return {.id = pid,
            .name = "python",
            .state = "S",
            .system_call = "read",
            .drives = true,
            .stack = in_main_thread({{kLibc, 0xf829d, "read"}},
                                    {python("load_batch", "/srv/llm/loader.py", 88)}, 198)};
  }
  return {.id = pid,
          .name = "python",
          .state = "R",
          .cpu_percent = 100,
          .ran = true,
          .drives = true,
          .stack = in_main_thread({{kCuda, 0x2c41b7}, {kTorch, 0x4e0a2, "cudaStreamSynchronize"}}, {}, 260)};
}

}  // namespace

void add_program(Detail& detail, uint32_t pid, Doing doing) {
  std::map<uint32_t, Call> calls;
  for (const Operation& operation : detail.history) calls[operation.site] = operation.arguments.call;
  for (const auto& [site, call] : calls) detail.sites.push_back({site, call_site(site, call)});
  detail.modules = {
      {"/opt/lib/libc.so.6", "5d1c07a3e9b24f6680aa13c7d2e4b9f01c3a7e55"},
      {"/opt/bin/python3.12", "b07e44c19a3d52f8e6c1904b7d2a35f6c8e1d902"},
      {"/opt/lib/site-packages/torch/lib/libtorch_cuda.so", "29f3a6d0c4815be7f20d9a6c3e48b1750fd2c6a4"},
      {"/opt/lib/libcuda.so.1", "e81b5c2f97a04d36b1c8f5e2a7093d64c0b9f713"},
      {"/opt/lib/libnccl.so.2", "74c9e0b3d16f82a5c7e4019b8d3f6a2e5b0c1d98"}};
  detail.threads = {main_thread(pid, doing),
                    {.id = pid + 1,
                     .name = "NCCL Service 0",
                     .state = "S",
                     .system_call = "poll",
                     .stack = {{{kLibc, 0xfc26f, "poll"}, {kNccl, 0x8d3c1}, {kLibc, 0x891f4}}}},
                    {.id = pid + 2,
                     .name = "NCCL Progress 0",
                     .state = "R",
                     .cpu_percent = 97,
                     .ran = true,
                     .stack = {{{kLibc, 0xe3c47, "sched_yield"}, {kNccl, 0x8b904}, {kLibc, 0x891f4}}}}};
  detail.settings = {"NCCL_DEBUG=WARN", "NCCL_IB_HCA=mlx5", "NCCL_SOCKET_IFNAME=bond0"};
  detail.command = "python";
}

}  // namespace hangtrace::synthetic
