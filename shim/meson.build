shim_library = static_library(
  'shim',
  files(
    'output.cc',
    'record/arena.cc',
    'record/batch.cc',
    'record/births.cc',
    'record/communicators.cc',
    'record/deferred.cc',
    'record/identity.cc',
    'record/launcher.cc',
    'record/recorder.cc',
    'record/ring.cc',
    'record/sites.cc',
    'record/storage.cc',
    'stacks/activity.cc',
    'stacks/image_symbols.cc',
    'stacks/images.cc',
    'stacks/instruction.cc',
    'stacks/modules.cc',
    'stacks/prologue.cc',
    'stacks/python.cc',
    'stacks/python_caller.cc',
    'stacks/python_frames.cc',
    'stacks/python_interpreter.cc',
    'stacks/python_lines.cc',
    'stacks/sampler.cc',
    'stacks/tasks.cc',
    'stacks/threads.cc',
    'stacks/unwind_library.cc',
    'stacks/unwinder.cc',
    'standard_error.cc',
    'watchdog/actions.cc',
    'watchdog/folder.cc',
    'watchdog/folder_exchange.cc',
    'watchdog/hook.cc',
    'watchdog/liaison.cc',
    'watchdog/mirror.cc',
    'watchdog/neighbours.cc',
    'watchdog/notice.cc',
    'watchdog/publisher.cc',
    'watchdog/prune.cc',
    'watchdog/pulse.cc',
    'watchdog/reporter.cc',
    'watchdog/roster.cc',
    'watchdog/speaker.cc',
    'watchdog/speaker_rules.cc',
    'watchdog/supervisor.cc',
    'watchdog/store_exchange.cc',
    'watchdog/watchdog.cc',
    'watchdog/worker.cc',
  ),
  dependencies: [device, threads],
  gnu_symbol_visibility: 'inlineshidden',
)
# Everything but the exports, for unit tests.
shim_parts = declare_dependency(link_with: shim_library, dependencies: [device, threads])

# The job has its own C++ runtime, so this one is linked in and hidden.
exports = meson.current_source_dir() / 'exports.map'
shim = shared_library(
  'hangtrace',
  files(
    'intercept/callers.cc',
    'intercept/dlsym.cc',
    'intercept/exports.cc',
    'intercept/symbols.cc',
    'runtime.cc',
  ),
  dependencies: shim_parts,
  gnu_symbol_visibility: 'inlineshidden',
  link_args: [
    '-static-libstdc++',
    '-static-libgcc',
    '-Wl,--exclude-libs,ALL',
    '-Wl,--version-script,' + exports,
    '-Wl,--gc-sections',
    '-Wl,-Bsymbolic-functions',
    '-Wl,-z,now',
    '-Wl,-z,nodelete',
  ],
  link_depends: exports,
  install: true,
)

# libunwind is loaded, never linked. This copy serves machines that have none.
foreach name : ['libunwind.so.8', 'libunwind-@0@.so.8'.format(host_machine.cpu_family())]
  found = run_command(cxx.cmd_array(), '-print-file-name=' + name, check: true).stdout().strip()
  real = run_command('realpath', '--canonicalize-existing', found, check: false)
  if real.returncode() == 0
    install_data(real.stdout().strip(), rename: name, install_dir: get_option('libdir') / 'hangtrace')
  else
    warning(name, 'was not found, so the installation will not have a copy')
  endif
endforeach
