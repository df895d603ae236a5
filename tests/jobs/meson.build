# Linked by path, because link_with would add an rpath: the loader chooses the real or the simulated libraries.
executable(
  'job',
  'bursts.cc',
  'careless.cc',
  'casualties.cc',
  'chains.cc',
  'faulty.cc',
  'graphs.cc',
  'healthy.cc',
  'kit.cc',
  'lifetimes.cc',
  'main.cc',
  'mismatches.cc',
  'paced.cc',
  'rings.cc',
  'scripted.cc',
  'shared_processes.cc',
  include_directories: root,
  dependencies: [dump, nccl_headers, threads],
  link_args: [sim_nccl.full_path(), sim_cuda.full_path()],
  link_depends: [sim_nccl, sim_cuda],
)

shared_module(
  'nccl_user',
  'nccl_user.cc',
  dependencies: nccl_headers,
  link_args: sim_nccl.full_path(),
  link_depends: sim_nccl,
)

shared_module('staller', 'staller.cc', dependencies: dl)
