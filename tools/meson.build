# Static, because the machines that have the hang seldom have elfutils.
libdw = []
foreach name : ['dw', 'elf', 'z', 'lzma', 'bz2', 'zstd']
  libdw += cxx.find_library(name, static: true)
endforeach

evidence = declare_dependency(
  link_with: static_library(
    'evidence',
    files(
      'cli/evidence.cc',
      'cli/file_origin.cc',
      'cli/findings.cc',
      'cli/job_facts.cc',
      'cli/log_input.cc',
      'cli/terminal.cc',
    ),
    dependencies: [dump, threads],
  ),
  dependencies: [dump, threads, cxx.find_library('z', static: true)],
)

inspector = executable(
  'hangtrace',
  files(
    'cli/analyze.cc',
    'cli/jobs.cc',
    'cli/main.cc',
    'cli/metrics.cc',
    'cli/painted_report.cc',
    'cli/run.cc',
    'cli/symbols.cc',
  ),
  dependencies: [evidence, dl, libdw],
  link_args: ['-static-libstdc++', '-static-libgcc', '-Wl,--gc-sections'],
  install: true,
)

# These need none of the tests' libraries, so that `tools/bench synth` builds without them.
synthetic = declare_dependency(
  link_with: static_library(
    'synthetic',
    files('benchmarks/synthetic.cc', 'benchmarks/synthetic_detail.cc'),
    dependencies: dump,
    build_by_default: false,
  ),
  dependencies: dump,
)
executable('synth', 'benchmarks/synth.cc', dependencies: synthetic, build_by_default: get_option('tests'))

executable(
  'store_round',
  'benchmarks/store_round.cc',
  dependencies: [synthetic, shim_parts],
  build_by_default: get_option('tests'),
)

subdir('example')
