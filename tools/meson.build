# Static, because the machines that have the hang seldom have elfutils.
libdw = []
foreach name : ['dw', 'elf', 'z', 'lzma', 'bz2', 'zstd']
  libdw += cxx.find_library(name, static: true)
endforeach

subdir('recorder')

evidence = declare_dependency(
  link_with: static_library(
    'evidence',
    files(
      'cli/columns.cc',
      'cli/evidence.cc',
      'cli/file_origin.cc',
      'cli/findings.cc',
      'cli/job_facts.cc',
      'cli/log_input.cc',
      'cli/progress.cc',
      'cli/store_origin.cc',
      'cli/terminal.cc',
      'recorder/input.cc',
    ),
    dependencies: [dump, recorder, threads],
  ),
  dependencies: [dump, recorder, threads, cxx.find_library('z', static: true)],
)

subdir('export')
subdir('stragglers')
subdir('top')
subdir('history')

verbs_work = static_library(
  'verbs_work',
  export_sources,
  history_sources,
  files(
    'cli/painted_report.cc',
    'cli/preload.cc',
    'cli/symbols.cc',
    'doctor/loaded.cc',
    'doctor/programs.cc',
    'doctor/setup.cc',
    'doctor/trial.cc',
    'stragglers/run.cc',
  ),
  dependencies: [evidence, stragglers, top, dl, libdw],
)

# CLI11 takes half a minute to compile, so the files that use it are compiled as one.
inspector = executable(
  'hangtrace',
  files(
    'cli/analyze.cc',
    'cli/diff.cc',
    'cli/doctor.cc',
    'cli/export.cc',
    'cli/jobs.cc',
    'cli/main.cc',
    'cli/metrics.cc',
    'cli/run.cc',
    'cli/show.cc',
    'cli/stragglers.cc',
    'cli/top.cc',
  ),
  override_options: ['unity=on', 'unity_size=32'],
  link_with: verbs_work,
  dependencies: [evidence, stragglers, top, dl, libdw],
  link_args: ['-static-libstdc++', '-static-libgcc', '-Wl,--gc-sections'],
  install: true,
)

install_data('completion.bash', rename: 'hangtrace', install_dir: get_option('datadir') / 'bash-completion/completions')
if meson.can_run_host_binaries()
  custom_target(
    output: 'hangtrace.1',
    command: [find_program('python3'), files('manual.py'), inspector, files('../docs/reference.md')],
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man1',
  )
endif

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
