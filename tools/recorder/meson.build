# Between PyTorch's Flight Recorder dumps and snapshots. Nothing in this library touches a file.
recorder = declare_dependency(
  link_with: static_library(
    'recorder',
    files(
      'conversion.cc',
      'document.cc',
      'json_reader.cc',
      'lanes.cc',
      'names.cc',
      'pickle_reader.cc',
      'pickle_writer.cc',
      'seating.cc',
      'trace.cc',
      'trace_writer.cc',
      'work.cc',
    ),
    dependencies: dump,
  ),
  dependencies: dump,
)
