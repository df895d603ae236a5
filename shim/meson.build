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
    'record/recorder.cc',
    'record/ring.cc',
    'record/sites.cc',
    'record/storage.cc',
    'settings.cc',
    'stacks/modules.cc',
    'stacks/python.cc',
    'stacks/python_caller.cc',
    'stacks/python_frames.cc',
    'stacks/python_interpreter.cc',
    'watchdog/exchange.cc',
    'watchdog/liaison.cc',
    'watchdog/neighbours.cc',
    'watchdog/notice.cc',
    'watchdog/pulse.cc',
    'watchdog/reporter.cc',
    'watchdog/roster.cc',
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
  files('intercept/dlsym.cc', 'intercept/exports.cc', 'intercept/symbols.cc', 'runtime.cc'),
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
