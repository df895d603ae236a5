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

# These link as the jobs do, and run on the real libraries.
foreach name : ['raw', 'profile']
  executable(
    name,
    name + '.cc',
    include_directories: root,
    dependencies: [fmt, nccl_headers],
    link_with: device_library,
    link_args: [sim_nccl.full_path(), sim_cuda.full_path()],
    link_depends: [sim_nccl, sim_cuda],
  )
endforeach
executable(
  'footprint',
  'footprint.cc',
  include_directories: root,
  dependencies: [fmt, nccl_headers, dl],
  link_with: [device_library, null_nccl],
  link_args: sim_cuda.full_path(),
  link_depends: sim_cuda,
)
shared_module('link_switch', 'link_switch.cc', include_directories: root, dependencies: dl)
executable(
  'links',
  'links.cc',
  include_directories: root,
  dependencies: [fmt, nccl_headers, threads, dl],
  link_args: sim_cuda.full_path(),
  link_depends: sim_cuda,
)
