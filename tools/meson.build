# Static, because the machines that have the hang seldom have elfutils.
libdw = []
foreach name : ['dw', 'elf', 'z', 'lzma', 'bz2', 'zstd']
  libdw += cxx.find_library(name, static: true)
endforeach

inspector = executable(
  'hangtrace',
  files('cli/analyze.cc', 'cli/evidence.cc', 'cli/main.cc', 'cli/run.cc', 'cli/symbols.cc'),
  dependencies: [dump, threads, dl, libdw],
  link_args: ['-static-libstdc++', '-static-libgcc', '-Wl,--gc-sections'],
  install: true,
)

subdir('example')
