shared_module(
  'python_probe',
  'python_probe.cc',
  dependencies: shim_parts,
  link_args: ['-static-libstdc++', '-Wl,--exclude-libs,ALL', '-Wl,--gc-sections'],
)
