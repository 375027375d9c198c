executable('spike', 'spike.c', c_args: ['-fno-builtin', '-fno-optimize-sibling-calls', '-g'],
  include_directories: root_include, pie: true)
