buffer_sources = files(
  'block_map.cc',
  'books.cc',
  'catalog.cc',
  'clock.cc',
  'event.cc',
  'event_buffer.cc',
  'mapping_table.cc',
  'memory_usage.cc',
  'memory_usage_printing.cc',
  'pages.cc',
  'process_maps.cc',
  'recorder.cc',
  'storage.cc',
  'tables.cc',
  'thread_recorder.cc',
  'trend.cc',
)
buffer_lib = static_library('buffer', buffer_sources,
  include_directories: root_include, gnu_symbol_visibility: 'hidden', pic: true)
buffer_dep = declare_dependency(
  link_with: buffer_lib, include_directories: root_include, dependencies: threads_dep)
