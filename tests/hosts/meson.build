executable('lookups', 'lookups.cc', dependencies: [nccl_headers, dl])

lower_layer = shared_library('lower_layer', 'layer.cc', cpp_args: '-DLAYER=1', dependencies: dl)
shared_module(
  'upper_layer',
  'layer.cc',
  cpp_args: '-DLAYER=2',
  link_with: lower_layer,
  dependencies: dl,
)

shared_module('nccl_interposer', 'nccl_interposer.cc', dependencies: [nccl_headers, dl])
shared_module('dlsym_interposer', 'dlsym_interposer.cc', dependencies: dl)
shared_module('thrower', 'thrower.cc', dependencies: threads)
shared_module('accountant', 'accountant.cc', dependencies: [threads, dl])
