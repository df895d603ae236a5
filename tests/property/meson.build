rapidcheck = cxx.find_library('rapidcheck', has_headers: 'rapidcheck.h')

executable(
  'property_tests',
  'evidence.cc',
  'execution.cc',
  'fault.cc',
  'links_test.cc',
  'oracle.cc',
  'program.cc',
  'properties.cc',
  'property_test.cc',
  'recorder.cc',
  'regression_test.cc',
  dependencies: [gtest, dump, rapidcheck],
)
