subdir('inspector')

# The command line uses CLI11, which is slow to compile and runs once.
inspector = executable(
  'hangtrace',
  command_line,
  override_options: sanitized ? ['optimization=0'] : ['optimization=1'],
  dependencies: inspector_parts,
  link_args: ['-Wl,--gc-sections', '-Wl,--disable-new-dtags', sanitized ? [] : ['-static-libstdc++', '-static-libgcc']],
  # An old-style search path, which also serves the libraries that elfutils needs.
  install_rpath: '$ORIGIN/..' / get_option('libdir') / 'hangtrace',
  build_rpath: '$ORIGIN/../dump',
  install: true,
)

install_data('inspector/completion.bash', rename: 'hangtrace', install_dir: get_option('datadir') / 'bash-completion/completions')
if meson.can_run_host_binaries()
  custom_target(
    output: 'hangtrace.1',
    command: [find_program('python3'), files('inspector/manual.py'), inspector, files('../docs/reference.md')],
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
executable(
  'synth',
  'benchmarks/synth.cc',
  dependencies: synthetic,
  override_options: ['optimization=0'],  # it is CLI11 and little else
  build_by_default: get_option('tests'),
)

executable(
  'crowd',
  'benchmarks/crowd.cc',
  dependencies: [synthetic, threads, dl],
  build_by_default: get_option('tests'),
)

subdir('example')
