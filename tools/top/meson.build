top = declare_dependency(
  link_with: static_library(
    'top',
    'json.cc',
    'live_view.cc',
    'rates.cc',
    'run.cc',
    'screen.cc',
    'survey.cc',
    'text.cc',
    'watcher.cc',
    dependencies: evidence,
  ),
  dependencies: evidence,
)
