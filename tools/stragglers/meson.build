stragglers = declare_dependency(
  link_with: static_library(
    'stragglers',
    'bandwidth.cc',
    'json.cc',
    'lateness.cc',
    'record.cc',
    'study.cc',
    'text.cc',
    'timings.cc',
    dependencies: evidence,
  ),
  dependencies: evidence,
)
