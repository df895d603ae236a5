shim_libraries = []
foreach name, sources : {
  'base': [
    'base/loaded.cc', 'base/output.cc', 'base/process_status.cc', 'base/real_dlsym.cc', 'base/standard_error.cc',
  ],
  'hardware': ['hardware/gpu_core.cc', 'hardware/infiniband.cc', 'hardware/nvml.cc'],
  'record': [
    'record/abort.cc', 'record/arena.cc', 'record/batch.cc', 'record/communicators.cc', 'record/creations.cc',
    'record/deferred.cc', 'record/identity.cc', 'record/launcher.cc', 'record/links.cc', 'record/recorder.cc',
    'record/ring.cc', 'record/sites.cc', 'record/storage.cc',
  ],
  'stacks': [
    'stacks/activity.cc', 'stacks/announced_calls.cc', 'stacks/backtraces.cc', 'stacks/children.cc',
    'stacks/image_symbols.cc', 'stacks/images.cc', 'stacks/instruction.cc', 'stacks/modules.cc', 'stacks/observer.cc',
    'stacks/peer_waits.cc', 'stacks/prologue.cc', 'stacks/python.cc', 'stacks/python_caller.cc',
    'stacks/python_context.cc', 'stacks/python_frames.cc', 'stacks/python_interpreter.cc', 'stacks/python_lines.cc',
    'stacks/python_values.cc', 'stacks/sampler.cc',
    'stacks/tasks.cc', 'stacks/threads.cc', 'stacks/unwind_library.cc', 'stacks/unwinder.cc',
  ],
  'watchdog': [
    'watchdog/actions.cc', 'watchdog/drivers.cc', 'watchdog/folder_copy.cc', 'watchdog/health.cc', 'watchdog/hook.cc',
    'watchdog/life.cc', 'watchdog/line_printer.cc', 'watchdog/line_rules.cc', 'watchdog/local_node.cc',
    'watchdog/neighbours.cc', 'watchdog/oom_kills.cc', 'watchdog/participant.cc', 'watchdog/proxies.cc',
    'watchdog/prune.cc', 'watchdog/pulse.cc', 'watchdog/saver.cc', 'watchdog/standstill.cc', 'watchdog/supervisor.cc',
    'watchdog/watchdog.cc', 'watchdog/worker.cc',
  ],
}
  shim_libraries += static_library(name, sources, dependencies: [device, threads], gnu_symbol_visibility: 'inlineshidden')
endforeach
# Everything but the wrappers and the runtime that they start, for tests.
shim_parts = declare_dependency(link_with: shim_libraries, dependencies: [device, threads])

# The job has its own C++ runtime, so this one is linked in and hidden.
exports = meson.current_source_dir() / 'exports.map'
shim = shared_library(
  'hangtrace',
  'dlsym.cc', 'getenv.cc',
  'mpi/calls.cc',
  'nccl/callers.cc', 'nccl/exports.cc', 'nccl/lookups.cc', 'nccl/profiler.cc', 'nccl/profiler_slot.cc',
  'nccl/source.cc', 'nccl/symbols.cc',
  'paddle/lookups.cc', 'paddle/plugin.cc', 'paddle/wrappers.cc',
  'runtime/assertion.cc', 'runtime/ranks.cc', 'runtime/runtime.cc',
  dependencies: shim_parts,
  gnu_symbol_visibility: 'inlineshidden',
  link_args: [
    '-static-libstdc++',
    '-static-libgcc',
    '-Wl,--exclude-libs,ALL',
    '-Wl,--version-script,' + exports,
    '-Wl,--gc-sections',
    '-Wl,--wrap=__assert_fail',
    '-Wl,-Bsymbolic-functions',
    '-Wl,-z,now',
    '-Wl,-z,nodelete',
  ],
  link_depends: exports,
  build_rpath: '$ORIGIN/../dump',  # for libhangtrace-tls.so
  install: true,
)
