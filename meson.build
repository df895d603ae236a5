project(
  'hangtrace',
  'cpp',
  version: '0.1.0',
  meson_version: '>=1.1',
  # A target is compiled as one unit, which takes a third of the time. So a name that is private to a file must
  # be unique in its target, which in the product is its folder.
  default_options: [
    'cpp_std=c++20', 'optimization=2', 'debug=false', 'unity=on', 'unity_size=64', 'warning_level=2', 'libdir=lib',
    'b_ndebug=true',  # or Meson turns libstdc++'s assertions on, which would abort the job
  ],
)

cxx = meson.get_compiler('cpp')
root = include_directories('.')
add_project_arguments(
  get_option('tests') and not get_option('debug') ? '-g1' : [],
  '-ffunction-sections',
  '-fdata-sections',
  '-Wshadow',
  '-Wno-missing-field-initializers',
  cxx.get_supported_arguments('-Wno-subobject-linkage'),  # it takes the files of a unit for headers
  '-DHANGTRACE_VERSION="@0@"'.format(meson.project_version()),
  language: 'cpp',
)

# CUDA and NCCL give headers and nvcc only. Nothing that is installed links to them.
cuda_root = get_option('toolkit_root')
nccl_root = get_option('nccl_root') == '' ? cuda_root : get_option('nccl_root')
nvcc = find_program(cuda_root / 'bin' / 'nvcc')
cuda_headers = declare_dependency(compile_args: ['-isystem', cuda_root / 'include'])
nccl_headers = declare_dependency(
  compile_args: nccl_root == '/usr' ? [] : ['-isystem', nccl_root / 'include'],
  dependencies: cuda_headers,
)

sanitized = ' '.join(get_option('cpp_args')).contains('-fsanitize')

# Ninja would not see that a unit's generated source has just been written again.
generated = ['unity=off']

threads = dependency('threads')
dl = cxx.find_library('dl')
foreach header : ['fmt/format.h', 'nlohmann/json.hpp', 'protozero/pbf_reader.hpp', 'CLI/CLI.hpp']
  cxx.has_header(header, required: true)
endforeach

# libunwind and elfutils are loaded, never linked. These copies serve machines that have none.
foreach name : [
  'libunwind.so.8', 'libunwind-@0@.so.8'.format(host_machine.cpu_family()),
  'libdw.so.1', 'libelf.so.1', 'libz.so.1', 'liblzma.so.5', 'libbz2.so.1.0', 'libzstd.so.1',
]
  found = run_command(cxx.cmd_array(), '-print-file-name=' + name, check: true).stdout().strip()
  real = run_command('realpath', '--canonicalize-existing', found, check: false)
  if real.returncode() == 0
    install_data(real.stdout().strip(), rename: name, install_dir: get_option('libdir') / 'hangtrace')
  else
    warning(name, 'was not found, so the installation will not have a copy')
  endif
endforeach

subdir('dump')
subdir('device')
subdir('shim')
subdir('tools')
subdir('tests/sim')
if get_option('tests')
  subdir('tests')
endif
if get_option('tests') and not meson.is_cross_build()
  subdir('tools/benchmarks')
endif
