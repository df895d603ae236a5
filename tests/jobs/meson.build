# Linked by path, because link_with would add an rpath: the loader chooses the real or the simulated libraries.
executable(
  'job',
  'casualties.cc',
  'chains.cc',
  'faulty.cc',
  'graphs.cc',
  'healthy.cc',
  'kit.cc',
  'lifetimes.cc',
  'main.cc',
  'mismatches.cc',
  'rings.cc',
  'shared_processes.cc',
  include_directories: root,
  dependencies: [dump, nccl_headers, threads],
  link_args: [sim_nccl.full_path(), sim_cuda.full_path()],
  link_depends: [sim_nccl, sim_cuda],
)
