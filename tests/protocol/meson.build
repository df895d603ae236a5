executable(
  'simulate',
  'cluster.cc', 'invariants.cc', 'main.cc', 'memory_exchange.cc', 'scenario.cc', 'workload.cc',
  dependencies: dump,
  override_options: ['optimization=1'],
)
