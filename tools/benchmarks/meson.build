null_nccl = shared_library('null_nccl', 'null_nccl.cc', dependencies: nccl_headers)
witness = shared_library('witness', 'witness.cc', include_directories: root)
shared_module(
  'host',
  'host.cc',
  include_directories: root,
  link_with: [null_nccl, witness],
  dependencies: [dependency('benchmark'), fmt, nccl_headers, threads],
)
shared_module('bypass', 'bypass.cc', include_directories: root, dependencies: dl)

# It links as the jobs do, and runs on the real libraries.
executable(
  'raw',
  'raw.cc',
  include_directories: root,
  dependencies: [fmt, nccl_headers],
  link_args: [sim_nccl.full_path(), sim_cuda.full_path()],
  link_depends: [sim_nccl, sim_cuda],
)
