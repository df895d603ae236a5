export_sources = files(
  'clocks.cc',
  'formats.cc',
  'output.cc',
  'perfetto.cc',
  'subjects.cc',
  'timeline.cc',
  'verb.cc',
)
