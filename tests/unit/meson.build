executable(
  'unit_tests',
  'codec_test.cc', 'comparison_test.cc', 'history_test.cc', 'hook_test.cc', 'infiniband_test.cc',
  'launcher_test.cc', 'limits_test.cc', 'links_test.cc',
  'log_test.cc', 'marks_test.cc', 'pinpoint_test.cc', 'prune_test.cc', 'restarts_test.cc', 'ring_test.cc',
  'scale_test.cc', 'settings_test.cc', 'store_test.cc', 'stragglers_test.cc', 'top_test.cc', 'words_test.cc',
  'worker_test.cc',
  cpp_args: '-DFORMATS_FOLDER="@0@"'.format(meson.project_source_root() / 'tests/formats'),
  dependencies: [gtest, dependency('gmock'), inspector_parts, shim_parts, synthetic],
  override_options: quick_to_compile,
)
