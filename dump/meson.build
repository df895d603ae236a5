fmt = declare_dependency(compile_args: '-DFMT_STATIC_THOUSANDS_SEPARATOR=\',\'')
if cxx.get_define('FMT_VERSION', prefix: '#include <fmt/core.h>').to_int() >= 90000
  fmt = declare_dependency(
    link_with: static_library('fmt', 'base/fmt.cc', dependencies: fmt, gnu_symbol_visibility: 'inlineshidden'),
    dependencies: fmt,
  )
else
  fmt = declare_dependency(compile_args: '-DFMT_HEADER_ONLY', dependencies: fmt)
endif
hiredis = cxx.find_library('hiredis', static: true, has_headers: 'hiredis/hiredis.h')

# It is loaded only for rediss://.
shared_module(
  'hangtrace-tls',
  'store/tls/library.cc',
  include_directories: root,
  dependencies: [
    cxx.find_library('ssl', static: true, has_headers: 'openssl/ssl.h'),
    cxx.find_library('crypto', static: true),
    # Some distributions build OpenSSL with these.
    cxx.find_library('z', static: true, required: false),
    cxx.find_library('zstd', static: true, required: false),
    threads,
    dl,
  ],
  gnu_symbol_visibility: 'inlineshidden',
  cpp_args: '-fno-exceptions',
  link_args: ['-Wl,--exclude-libs,ALL', '-Wl,--gc-sections', '-Wl,-z,nodelete'],
  install: true,
  install_dir: get_option('libdir') / 'hangtrace',
)

dump_parts = []
foreach name, sources : {
  'analysis': [
    'analysis/alignment.cc', 'analysis/analyze.cc', 'analysis/chain.cc', 'analysis/checkpoint_pool.cc',
    'analysis/components.cc', 'analysis/deaths.cc', 'analysis/early.cc', 'analysis/ends.cc', 'analysis/episodes.cc',
    'analysis/follower.cc', 'analysis/grouping.cc', 'analysis/history.cc', 'analysis/job.cc',
    'analysis/job_mixing.cc', 'analysis/launches.cc', 'analysis/launches_outside.cc', 'analysis/moment.cc',
    'analysis/network.cc',
    'analysis/odd_one.cc', 'analysis/omissions.cc', 'analysis/order.cc', 'analysis/outdated.cc', 'analysis/outrun.cc',
    'analysis/pinpoint.cc', 'analysis/report.cc', 'analysis/restarts.cc', 'analysis/ties.cc', 'analysis/wait_graph.cc',
    'analysis/wait_graph_meetings.cc',
  ],
  'base': ['base/duration.cc', 'base/files.cc'],
  'exchange': [
    'exchange/errands.cc', 'exchange/folder.cc', 'exchange/folder_exchange.cc', 'exchange/store_exchange.cc',
  ],
  'format': [
    'format/borrow.cc', 'format/call.cc', 'format/codec.cc', 'format/frames.cc', 'format/names.cc',
    'format/operation_list.cc', 'format/section.cc', 'format/summary.cc',
  ],
  'live': [
    'live/file.cc', 'live/links.cc', 'live/mailbox.cc', 'live/reader.cc', 'live/scan.cc', 'live/sites.cc',
    'live/tracks.cc',
  ],
  'log': ['log/code.cc', 'log/excerpt.cc', 'log/lines.cc', 'log/plain_text.cc', 'log/scanner.cc'],
  'protocol': [
    'protocol/countdown.cc', 'protocol/findings.cc', 'protocol/notice.cc', 'protocol/protocol.cc',
    'protocol/reporter.cc', 'protocol/reporter_abort.cc', 'protocol/reporter_episodes.cc', 'protocol/roster.cc',
    'protocol/spokesman.cc', 'protocol/survey.cc',
  ],
  'report': [
    'report/advice.cc', 'report/children.cc', 'report/differences.cc', 'report/groups.cc', 'report/headline.cc',
    'report/json.cc', 'report/json_values.cc', 'report/machines.cc', 'report/operations.cc', 'report/places.cc',
    'report/sources.cc', 'report/text.cc', 'report/threads.cc', 'report/transport.cc',
    'report/variables.cc', 'report/words.cc',
  ],
  'store': ['store/address.cc', 'store/connection.cc', 'store/encryption.cc', 'store/keys.cc', 'store/shorten.cc'],
  'settings': ['settings.cc'],
}
  dump_parts += static_library(
    name,
    sources,
    include_directories: root,
    dependencies: [fmt, hiredis, dl],
    gnu_symbol_visibility: 'inlineshidden',
  )
endforeach
dump = declare_dependency(link_with: dump_parts, include_directories: root, dependencies: fmt)
