# Machine code for every architecture from sm_75 that this nvcc knows. PTX for sm_75 serves whatever else
# there is, and PTX for sm_90 gives later GPUs the dependent launch.
architectures = ['-gencode=arch=compute_75,code=compute_75', '-gencode=arch=compute_90,code=compute_90']
foreach virtual : run_command(nvcc, '--list-gpu-arch', check: true).stdout().split()
  number = virtual.split('_')[1]
  if number.to_int() >= 75
    architectures += '-gencode=arch=@0@,code=sm_@1@'.format(virtual, number)
  endif
endforeach

nvcc_command = [
  nvcc, '-std=c++20', '-I', meson.project_source_root(), get_option('werror') ? ['-Werror', 'all-warnings'] : [],
  '-MD', '-MF', '@DEPFILE@', '-o', '@OUTPUT@', '@INPUT@',
]
fatbin = custom_target(
  input: 'marks.cu',
  output: 'marks.fatbin',
  depfile: 'marks.d',
  command: [nvcc_command, '-fatbin', '--no-compress', architectures],
)
embed = find_program('embed')
embedded = [
  custom_target(input: fatbin, output: 'fatbin.cc', capture: true, command: [embed, 'hangtrace_fatbin', '@INPUT@']),
]

# nvcc labels PTX with its own version, which an older driver refuses. The kernels use nothing newer than
# version 8.0, that of CUDA 12.0, and tools/package has that release's assembler confirm it.
foreach number : ['75', '90']
  name = 'ptx_' + number
  newest = custom_target(
    input: 'marks.cu',
    output: name + '.newest',
    depfile: name + '.d',
    command: [nvcc_command, '-ptx', '-arch=compute_' + number],
  )
  ptx = custom_target(
    input: newest,
    output: name + '.ptx',
    capture: true,
    command: [find_program('sed'), '-e', 's/^.version .*/.version 8.0/', '-e', '/^[/][/]/d', '@INPUT@'],
  )
  embedded += custom_target(
    input: ptx,
    output: name + '.cc',
    capture: true,
    command: [embed, 'hangtrace_' + name, '@INPUT@'],
  )
endforeach

device_library = static_library(
  'device',
  files('captures.cc', 'cuda_gpu.cc', 'devices.cc', 'driver.cc', 'kernels.cc', 'lane.cc', 'plugin_gpu.cc'),
  link_with: static_library('kernels', embedded, override_options: generated),
  dependencies: [dump, cuda_headers],
  gnu_symbol_visibility: 'inlineshidden',
)
device = declare_dependency(link_with: device_library, dependencies: [dump, cuda_headers, dl])
