# A cross build has only the programs that the tests of interposition run.
gtest = meson.is_cross_build() ? disabler() : dependency('gtest', main: true)

# For tests whose own speed does not matter.
quick_to_compile = ['optimization=0']

subdir('sim/checks')
subdir('jobs')
subdir('hosts')
if meson.is_cross_build()
  subdir_done()
endif
subdir('fuzz')
subdir('paddle_device')
subdir('property')
subdir('protocol')
subdir('probe')
subdir('unit')
subdir('stacks')
