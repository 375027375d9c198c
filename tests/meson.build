fs = import('fs')

# From source where possible: that also serves cross builds and instruments it for the sanitizers.
gtest_root = '/usr/src/googletest/googletest'
if fs.is_dir(gtest_root)
  gtest_include = include_directories(gtest_root, gtest_root / 'include',
    '/usr/src/googletest/googlemock', '/usr/src/googletest/googlemock/include', is_system: true)
  gtest_lib = static_library('gtest',
    gtest_root / 'src/gtest-all.cc',
    gtest_root / 'src/gtest_main.cc',
    '/usr/src/googletest/googlemock/src/gmock-all.cc',
    include_directories: gtest_include, dependencies: threads_dep, build_by_default: false,
    override_options: ['optimization=0', 'warning_level=0', 'werror=false', 'unity=off'])
  gtest_dep = declare_dependency(
    link_with: gtest_lib, include_directories: gtest_include, dependencies: threads_dep)
else
  gtest_dep = dependency('gmock_main')
endif

foreach folder : ['unit', 'cli', 'export', 'page', 'hosts', 'replay', 'runtime', 'leaks', 'bench',
                  'fuzz', 'install', 'python']
  if fs.exists(folder / 'meson.build')
    subdir(folder)
  endif
endforeach
