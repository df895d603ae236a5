# These need clang, and are built by tools/sanitize alone. Elsewhere they are only declared, for clang-tidy.
judge = static_library('judge', 'judge.cc', dependencies: dump, build_by_default: false)
foreach name, parts : {
  'archive': inspector_parts,
  'code': shim_parts,
  'dump': dump,
  'live': dump,
  'log': dump,
  'flight_recorder': inspector_parts,
  'printed': inspector_parts,
  'settings': shim_parts,
}
  executable(
    'fuzz_' + name,
    name + '.cc',
    dependencies: parts,
    link_with: judge,
    link_args: ['-fsanitize=fuzzer', '-static-libsan'],
    build_by_default: false,
  )
endforeach
