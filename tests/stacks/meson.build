# Built as Ubuntu builds its libraries, so that unwinding has to recover frame pointers.
stack_subjects = static_library(
  'stack_subjects',
  'subjects.cc',
  include_directories: root,
  cpp_args: ['-O2', '-fno-omit-frame-pointer', '-fstack-clash-protection', '-fstack-protector-strong'],
)

# As RHEL 8's linker lays libraries out.
gapped = shared_module(
  'gapped',
  'subjects.cc',
  include_directories: root,
  link_args: ['-Wl,-z,max-page-size=0x200000', '-Wl,-z,separate-code'],
)

executable(
  'stacks_tests',
  'threads_test.cc',
  'unwinder_test.cc',
  dependencies: [gtest, dump, shim_parts, dl],
  cpp_args: '-DGAPPED_LIBRARY="@0@"'.format(gapped.full_path()),
  link_with: stack_subjects,
  export_dynamic: true,
)
