export_lib = static_library('export',
  files(
    '../symbols/debug_file.cc',
    'event_walk.cc',
    'holders.cc',
    'massif.cc',
    'model_explorer.cc',
    'perfetto.cc',
    'pprof.cc',
    'prometheus.cc',
    '../symbols/symbolizer.cc',
    'watch.cc',
    'wording.cc',
    'xplane_writer.cc',
    'xprof.cc',
  ),
  cpp_args: '-DFMT_HEADER_ONLY',
  dependencies: [capture_file_dep, dependency('libdw'), dependency('nlohmann_json'), dependency('zlib')])
export_dep = declare_dependency(link_with: export_lib, dependencies: capture_file_dep)
