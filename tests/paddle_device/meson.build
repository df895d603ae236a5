paddle_headers = meson.project_source_root() / '.deps/site-packages/paddle/include'
if not import('fs').is_dir(paddle_headers)
  subdir_done()
endif
shared_module(
  'toy',
  'collectives.cc',
  'device.cc',
  include_directories: root,
  cpp_args: ['-isystem', paddle_headers],
  link_args: '-Wl,-z,nodelete',
  dependencies: [threads, dl],
  override_options: quick_to_compile,
)
