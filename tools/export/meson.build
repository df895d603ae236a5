page = custom_target(
  # Each script follows those that it imports.
  input: files(
    'page/page.html',
    'page/page.css',
    'page/dom.js',
    'page/model.js',
    'page/dispute.js',
    'page/graph.js',
    'page/grid.js',
    'page/stacks.js',
    'page/panel.js',
    'page/timeline.js',
    'page/main.js',
  ),
  output: 'page.cc',
  capture: true,
  command: [find_program('page/bundle.py'), '@INPUT@'],
)

export_sources = files(
  'clocks.cc',
  'flight_recorder.cc',
  'formats.cc',
  'gatherings.cc',
  'html.cc',
  'output.cc',
  'page_data.cc',
  'perfetto.cc',
  'stack_groups.cc',
  'subjects.cc',
  'timeline.cc',
  'wait_map.cc',
)
export_sources += page
