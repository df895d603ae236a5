# Built as Ubuntu builds its libraries, so that unwinding has to recover frame pointers.
stack_subjects = static_library(
  'stack_subjects',
  'subjects.cc',
  include_directories: root,
  cpp_args: ['-O2', '-fno-omit-frame-pointer', '-fstack-clash-protection', '-fstack-protector-strong'],
)

test(
  'stacks',
  executable(
    'stacks_tests',
    'threads_test.cc',
    'unwinder_test.cc',
    dependencies: [gtest, dump, shim_parts, dl],
    link_with: stack_subjects,
    export_dynamic: true,
  ),
  protocol: 'gtest',
  timeout: 120,
)
