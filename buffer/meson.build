for_size = get_option('optimization') in ['2', '3'] ? ['optimization=s'] : []

file_sources = files(
  'file/capture_file.cc',
  'file/checkpoints.cc',
  'file/file_io.cc',
  'file/live_file.cc',
  'file/output_files.cc',
  'file/sealing.cc',
  'file/storage.cc',
  'file/stored_capture.cc',
  'file/tidying.cc',
)
counting_sources = files(
  'format/checksum.cc',
  'format/event.cc',
  'format/packing.cc',
  'format/tables.cc',
  'history/clock.cc',
  'history/footprints.cc',
  'history/history_recorder.cc',
  'history/pending_levels.cc',
  'history/rising_floors.cc',
  'history/windows.cc',
  'ledger/ledger.cc',
  'os/kernel_copier.cc',
  'os/memory_usage.cc',
  'os/page_map.cc',
  'os/pages.cc',
  'os/process_maps.cc',
  'os/process_size.cc',
  'os/time.cc',
  'record/block_map.cc',
  'record/block_sampler.cc',
  'record/catalog.cc',
  'record/event_buffer.cc',
  'record/mapping_table.cc',
  'record/measures.cc',
  'record/recorder.cc',
  'record/thread_recorder.cc',
)
buffer_sources = file_sources + counting_sources

# The files' code waits for the kernel, so its size is what a host pays for.
file_lib = static_library('file', file_sources, override_options: for_size,
  include_directories: root_include, gnu_symbol_visibility: 'hidden', pic: true)
buffer_lib = static_library('buffer', counting_sources, link_whole: file_lib,
  include_directories: root_include, gnu_symbol_visibility: 'hidden', pic: true)
buffer_dep = declare_dependency(
  link_with: buffer_lib, include_directories: root_include, dependencies: threads_dep)
