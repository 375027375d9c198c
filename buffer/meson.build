buffer_sources = files(
  'event.cc',
)
buffer_lib = static_library('buffer', buffer_sources,
  include_directories: root_include, gnu_symbol_visibility: 'hidden', pic: true)
buffer_dep = declare_dependency(
  link_with: buffer_lib, include_directories: root_include, dependencies: threads_dep)
