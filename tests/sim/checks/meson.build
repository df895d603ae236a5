executable(
  'sim_tests',
  'capture_test.cc',
  'cuda_test.cc',
  'nccl_test.cc',
  include_directories: root,
  link_with: [sim_cuda, sim_nccl],
  dependencies: [gtest, nccl_headers, threads],
  override_options: quick_to_compile,
)
