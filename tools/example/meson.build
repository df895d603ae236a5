# The demo's job links to stubs that carry the real libraries' sonames, so it builds with no driver, and
# the loader decides whether it runs on the real libraries or on the simulation.
example_stubs = []
example_link_args = []
foreach name, soname : {'cuda_stub': 'libcuda.so.1', 'nccl_stub': 'libnccl.so.2'}
  example_stub = shared_module(
    name,
    name + '.cc',
    dependencies: nccl_headers,
    link_args: '-Wl,-soname,' + soname,
    build_by_default: false,
  )
  example_stubs += example_stub
  # By path, because link_with would add an rpath.
  example_link_args += example_stub.full_path()
endforeach

executable(
  'train',
  'train.cc',
  cpp_args: '-g1',  # the report names its lines
  dependencies: [nccl_headers, threads],
  link_args: example_link_args,
  link_depends: example_stubs,
  build_by_default: get_option('tests'),
)
