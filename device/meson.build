# Machine code for every architecture from sm_75 that this nvcc knows. PTX for sm_75 serves whatever else
# there is, and PTX for sm_90 gives later GPUs the dependent launch.
architectures = ['-gencode=arch=compute_75,code=compute_75', '-gencode=arch=compute_90,code=compute_90']
foreach virtual : run_command(nvcc, '--list-gpu-arch', check: true).stdout().split()
  number = virtual.split('_')[1]
  if number.to_int() >= 75
    architectures += '-gencode=arch=@0@,code=sm_@1@'.format(virtual, number)
  endif
endforeach

fatbin = custom_target(
  input: 'marks.cu',
  output: 'marks.fatbin',
  depfile: 'marks.d',
  command: [
    nvcc, '-std=c++20', '-fatbin', '--no-compress', '-I', meson.project_source_root(), architectures,
    get_option('werror') ? ['-Werror', 'all-warnings'] : [],
    '-MD', '-MF', '@DEPFILE@', '-o', '@OUTPUT@', '@INPUT@',
  ],
)
embed = find_program('embed')
embedded = custom_target(
  input: fatbin,
  output: 'fatbin.cc',
  capture: true,
  command: [embed, 'hangtrace_fatbin', '@INPUT@'],
)

device_library = static_library(
  'device',
  files('devices.cc', 'driver.cc', 'gpu.cc', 'lane.cc'),
  embedded,
  dependencies: [dump, cuda_headers],
  gnu_symbol_visibility: 'inlineshidden',
)
device = declare_dependency(link_with: device_library, dependencies: [dump, cuda_headers, dl])
