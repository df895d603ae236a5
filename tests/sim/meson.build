sim_cuda = shared_library(
  'cuda',
  'cuda/api_contexts.cc',
  'cuda/api_graphs.cc',
  'cuda/api_kernels.cc',
  'cuda/api_memory.cc',
  'cuda/api_nodes.cc',
  'cuda/api_streams.cc',
  'cuda/capture.cc',
  'cuda/core.cc',
  'cuda/entry.cc',
  'cuda/gpu.cc',
  'cuda/machine.cc',
  'cuda/stream.cc',
  soversion: '1',
  build_by_default: get_option('tests'),
  include_directories: root,
  dependencies: [cuda_headers, threads, dl],
)

sim_nccl = shared_library(
  'nccl',
  'nccl/api_creation.cc',
  'nccl/api_lifetime.cc',
  'nccl/api_operations.cc',
  'nccl/api_queries.cc',
  'nccl/communicator.cc',
  'nccl/data.cc',
  'nccl/fabric.cc',
  'nccl/group.cc',
  'nccl/kernel.cc',
  'nccl/profiler.cc',
  'nccl/proxy.cc',
  soversion: '2',
  build_by_default: get_option('tests'),
  # NCCL's calls to its own exports go through the dynamic linker, so a preloaded library sees them.
  cpp_args: cxx.get_supported_arguments('-fsemantic-interposition'),
  include_directories: root,
  link_with: sim_cuda,
  dependencies: [nccl_headers, threads, dl],
)

sim_rccl = shared_library(
  'rccl',
  'nccl/api_rccl.cc',
  objects: sim_nccl.extract_all_objects(recursive: false),
  soversion: '1',
  build_by_default: get_option('tests'),
  include_directories: root,
  link_with: sim_cuda,
  dependencies: [nccl_headers, threads, dl],
)

# No job finds these two by their names unless a test links them so.
foreach name : ['nvml', 'users_profiler']
  shared_module(name, 'plugins' / name + '.cc', build_by_default: get_option('tests'), include_directories: root)
endforeach
