gtest = dependency('gtest', main: true)

subdir('sim')
subdir('jobs')
subdir('probe')
subdir('unit')
subdir('stacks')
