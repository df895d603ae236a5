# Linked by path, because link_with would add an rpath: the loader chooses the real or the simulated libraries.
job = executable(
  'job',
  'bursts.cc',
  'careless.cc',
  'casualties.cc',
  'chains.cc',
  'faulty.cc',
  'graphs.cc',
  'healthy.cc',
  'kit.cc',
  'lifetimes.cc',
  'links.cc',
  'main.cc',
  'mismatches.cc',
  'outgrowing.cc',
  'paced.cc',
  'process_steps.cc',
  'rare_calls.cc',
  'rings.cc',
  'scripted.cc',
  'shared_processes.cc',
  include_directories: root,
  dependencies: [dump, nccl_headers, threads, dl],
  link_args: [sim_nccl.full_path(), sim_cuda.full_path()],
  link_depends: [sim_nccl, sim_cuda],
)

job_objects = job.extract_all_objects(recursive: false)
executable(
  'rccl_job',
  objects: job_objects,
  dependencies: [dump, threads, dl],
  link_args: [sim_rccl.full_path(), sim_cuda.full_path()],
  link_depends: [sim_rccl, sim_cuda],
)
executable(
  'static_job',
  objects: [job_objects, sim_nccl.extract_all_objects(recursive: false)],
  dependencies: [dump, threads, dl],
  link_args: sim_cuda.full_path(),
  link_depends: sim_cuda,
)
if cxx.get_id() == 'gcc' and not meson.is_cross_build()
  executable(
    'asan_job',
    objects: job_objects,
    dependencies: [dump, threads, dl],
    link_args: ['-fsanitize=address', sim_nccl.full_path(), sim_cuda.full_path()],
    link_depends: [sim_nccl, sim_cuda],
  )
endif

shared_module(
  'nccl_user',
  'nccl_user.cc',
  dependencies: nccl_headers,
  link_args: sim_nccl.full_path(),
  link_depends: sim_nccl,
)

shared_module('staller', 'staller.cc', dependencies: dl)
