gtest = dependency('gtest', main: true)

subdir('sim')
subdir('jobs')
subdir('unit')
subdir('stacks')
