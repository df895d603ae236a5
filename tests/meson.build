gtest = dependency('gtest', main: true)

subdir('sim')
subdir('jobs')
subdir('property')
subdir('probe')
subdir('unit')
subdir('stacks')
