test(
  'unit',
  executable(
    'unit_tests',
    'codec_test.cc',
    'comparison_test.cc',
    'history_test.cc',
    'hook_test.cc',
    'launcher_test.cc',
    'log_test.cc',
    'marks_test.cc',
    'prune_test.cc',
    'restarts_test.cc',
    'ring_test.cc',
    'store_test.cc',
    'words_test.cc',
    files('../../tools/history/edits.cc', '../../tools/history/folding.cc'),
    cpp_args: '-DFORMATS_FOLDER="@0@"'.format(meson.project_source_root() / 'tests/formats'),
    dependencies: [gtest, dependency('gmock'), dump, shim_parts],
  ),
  protocol: 'gtest',
  timeout: 120,
)

test(
  'pace',
  executable(
    'pace_tests',
    'stragglers_test.cc',
    'top_test.cc',
    dependencies: [gtest, dependency('gmock'), stragglers, top],
  ),
  protocol: 'gtest',
  timeout: 120,
)

test(
  'scale',
  executable('scale_tests', 'scale_test.cc', dependencies: [gtest, synthetic, evidence]),
  protocol: 'gtest',
  timeout: 120,
)
