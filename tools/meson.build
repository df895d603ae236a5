inspector = executable(
  'hangtrace',
  files('cli/analyze.cc', 'cli/evidence.cc', 'cli/main.cc', 'cli/run.cc'),
  dependencies: [dump, threads],
  link_args: ['-static-libstdc++', '-static-libgcc', '-Wl,--gc-sections'],
  install: true,
)

subdir('example')
