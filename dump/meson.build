fmt = declare_dependency(compile_args: '-DFMT_STATIC_THOUSANDS_SEPARATOR=\',\'')
if cxx.get_define('FMT_VERSION', prefix: '#include <fmt/core.h>').to_int() >= 90000
  fmt = declare_dependency(
    link_with: static_library('fmt', 'fmt.cc', dependencies: fmt, gnu_symbol_visibility: 'inlineshidden'),
    dependencies: fmt,
  )
else
  fmt = declare_dependency(compile_args: '-DFMT_HEADER_ONLY', dependencies: fmt)
endif
hiredis = cxx.find_library('hiredis', static: true, has_headers: 'hiredis/hiredis.h')

dump_library = static_library(
  'dump',
  files(
    'analysis/alignment.cc',
    'analysis/analyze.cc',
    'analysis/chain.cc',
    'analysis/checkpoint_pool.cc',
    'analysis/components.cc',
    'analysis/ends.cc',
    'analysis/episodes.cc',
    'analysis/grouping.cc',
    'analysis/history.cc',
    'analysis/job.cc',
    'analysis/launches.cc',
    'analysis/moment.cc',
    'analysis/outdated.cc',
    'analysis/pinpoint.cc',
    'analysis/report.cc',
    'analysis/restarts.cc',
    'analysis/wait_graph.cc',
    'analysis/wait_graph_meetings.cc',
    'format/call.cc',
    'format/codec.cc',
    'format/excerpt.cc',
    'format/files.cc',
    'format/line_code.cc',
    'format/live_file.cc',
    'format/live_reader.cc',
    'format/live_scan.cc',
    'format/live_sites.cc',
    'format/live_tracks.cc',
    'format/summary.cc',
    'report/advice.cc',
    'report/differences.cc',
    'report/headline.cc',
    'report/json.cc',
    'report/json_values.cc',
    'report/log_scanner.cc',
    'report/places.cc',
    'report/stuck_line.cc',
    'report/text.cc',
    'report/threads.cc',
    'report/words.cc',
    'settings.cc',
    'store/address.cc',
    'store/connection.cc',
    'store/shelves.cc',
    'store/shorten.cc',
  ),
  include_directories: root,
  dependencies: [fmt, hiredis],
  gnu_symbol_visibility: 'inlineshidden',
)
dump = declare_dependency(link_with: dump_library, include_directories: root, dependencies: fmt)
