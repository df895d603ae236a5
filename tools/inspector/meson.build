cxx.has_header('elfutils/libdwfl.h', required: true)
cxx.has_header('archive.h', required: true)
zlib = cxx.find_library('z', static: true)

page = custom_target(
  # Each script follows those that it imports.
  input: files(
    'verbs/export/page/page.html', 'verbs/export/page/page.css', 'verbs/export/page/dom.js',
    'verbs/export/page/model.js', 'verbs/export/page/dispute.js', 'verbs/export/page/graph.js',
    'verbs/export/page/links.js',
    'verbs/export/page/grid.js', 'verbs/export/page/stacks.js', 'verbs/export/page/panel.js',
    'verbs/export/page/timeline.js', 'verbs/export/page/main.js',
  ),
  output: 'page.cc',
  capture: true,
  command: [find_program('verbs/export/page/bundle.py'), '@INPUT@'],
)

inspector_libraries = [static_library('page', page, override_options: generated)]
foreach name, sources : {
  'flight_recorder': [
    'flight_recorder/channels.cc', 'flight_recorder/conversion.cc', 'flight_recorder/document.cc',
    'flight_recorder/groups.cc', 'flight_recorder/json_reader.cc', 'flight_recorder/names.cc',
    'flight_recorder/pickle_reader.cc', 'flight_recorder/pickle_writer.cc', 'flight_recorder/trace.cc',
    'flight_recorder/trace_writer.cc', 'flight_recorder/work.cc',
  ],
  'history': ['history/choice.cc', 'history/json.cc', 'history/ranks.cc', 'history/timeline.cc'],
  'input': [
    'input/archive_reader.cc', 'input/asking.cc', 'input/elfutils.cc', 'input/evidence.cc', 'input/file_origin.cc',
    'input/findings.cc', 'input/flight_recorder_reader.cc', 'input/foreign.cc', 'input/gzip_reader.cc',
    'input/gpu_cores.cc', 'input/job_facts.cc', 'input/log_reader.cc', 'input/readers.cc', 'input/store_origin.cc', 'input/symbols.cc',
    'input/unpacking.cc',
  ],
  'printed': [
    'printed/accounts.cc', 'printed/ras_jobs.cc', 'printed/ras_json.cc', 'printed/ras_text.cc', 'printed/scanner.cc',
    'printed/text.cc', 'printed/torch_attempts.cc', 'printed/torch_jobs.cc', 'printed/torch_lines.cc',
  ],
  'terminal': [
    'terminal/painted_report.cc', 'terminal/progress.cc', 'terminal/table.cc', 'terminal/terminal.cc',
  ],
  'verbs_diff': [
    'verbs/diff/comparison.cc', 'verbs/diff/diff.cc', 'verbs/diff/edits.cc', 'verbs/diff/json.cc',
    'verbs/diff/pairing.cc', 'verbs/diff/sequences.cc', 'verbs/diff/summary.cc', 'verbs/diff/text.cc',
  ],
  'verbs_doctor': [
    'verbs/doctor/links.cc', 'verbs/doctor/loaded.cc',
    'verbs/doctor/programs.cc', 'verbs/doctor/setup.cc', 'verbs/doctor/trial.cc',
  ],
  'verbs_export': [
    'verbs/export/clocks.cc', 'verbs/export/flight_recorder.cc', 'verbs/export/html.cc',
    'verbs/export/output.cc', 'verbs/export/page_data.cc', 'verbs/export/perfetto.cc',
    'verbs/export/stack_groups.cc', 'verbs/export/subjects.cc', 'verbs/export/timeline.cc',
    'verbs/export/wait_groups.cc', 'verbs/export/wait_map.cc',
  ],
  'verbs_show': [
    'verbs/show/folding.cc', 'verbs/show/json.cc', 'verbs/show/show.cc', 'verbs/show/stacks_text.cc',
    'verbs/show/text.cc',
  ],
  'verbs_stragglers': [
    'verbs/stragglers/bandwidth.cc', 'verbs/stragglers/json.cc', 'verbs/stragglers/lateness.cc',
    'verbs/stragglers/record.cc', 'verbs/stragglers/study.cc', 'verbs/stragglers/text.cc',
    'verbs/stragglers/timings.cc',
  ],
  'verbs_top': [
    'verbs/top/json.cc', 'verbs/top/live_view.cc', 'verbs/top/rates.cc', 'verbs/top/screen.cc',
    'verbs/top/survey.cc', 'verbs/top/text.cc', 'verbs/top/watcher.cc',
  ],
}
  # These work on a few ranks, however large the job is.
  light = name in ['history', 'terminal', 'verbs_diff', 'verbs_doctor', 'verbs_export', 'verbs_show']
  options = light ? ['optimization=1'] : []
  # Optimising a sanitizer's checks takes longer than its tests run. The fuzzer does need the speed.
  if sanitized and name not in ['flight_recorder', 'printed']
    options = ['optimization=0']
  endif
  inspector_libraries += static_library(name, sources, dependencies: dump, override_options: options)
endforeach
# Everything but the command line, for unit tests.
inspector_parts = declare_dependency(link_with: inspector_libraries, dependencies: [dump, threads, dl, zlib])

command_line = files(
  'main.cc',
  'verbs/analyze.cc', 'verbs/jobs.cc', 'verbs/offenders.cc', 'verbs/metrics.cc', 'verbs/preload.cc', 'verbs/run.cc',
  'verbs/diff/command.cc', 'verbs/doctor/command.cc', 'verbs/export/command.cc', 'verbs/show/command.cc',
  'verbs/stragglers/command.cc', 'verbs/top/command.cc',
)
