settings_lib = static_library('settings', 'output/settings.cc',
  dependencies: report_dep, gnu_symbol_visibility: 'hidden', pic: true)
settings_dep = declare_dependency(link_with: settings_lib, dependencies: report_dep)

library_options = {
  'dependencies': settings_dep, 'gnu_symbol_visibility': 'hidden', 'pic': true}
# The host's exceptions pass through these.
entry_args = no_cleanup_args + library_args + ['-fno-builtin']

# spdlog and fmt are slow to compile, and their code is never hot. With a fixed separator, fmt
# brings in no locales, and without floating point no libm.
messages_lib = static_library('messages', 'output/messages.cc',
  cpp_args: ['-DSPDLOG_FMT_EXTERNAL', '-DSPDLOG_NO_TLS', '-DSPDLOG_NO_THREAD_ID',
             '-DFMT_USE_FLOAT=0', '-DFMT_USE_DOUBLE=0', '-DFMT_USE_LONG_DOUBLE=0',
             '-DFMT_HEADER_ONLY', '-DFMT_STATIC_THOUSANDS_SEPARATOR=\',\''],
  override_options: for_size, kwargs: library_options)
# These two replace nothing of a program's, so unit tests can link them.
forwarding_lib = static_library('forwarding',
  'alloc/allocation_calls.cc',
  'alloc/mimalloc.cc',
  'alloc/runtime_imports.cc',
  'alloc/thread_ends.cc',
  cpp_args: entry_args, kwargs: library_options)
shim_lib = static_library('shim',
  'alloc/early_calls.cc',
  'alloc/fork.cc',
  'alloc/run_end.cc',
  'process/measure_api.cc',
  'process/process_exit.cc',
  'alloc/real_allocator.cc',
  'heap/page_heap.cc',
  'heap/private_heap.cc',
  'output/process_tree.cc',
  'output/results.cc',
  'rss/advice_facts.cc',
  'rss/breakdown_estimate.cc',
  'rss/footprint_meter.cc',
  'rss/known_memory.cc',
  'rss/memory_limits.cc',
  'rss/memory_scan.cc',
  'rss/sampler.cc',
  'rss/sampling_policy.cc',
  'rss/surroundings.cc',
  'rss/tmpfs_writes.cc',
  link_with: messages_lib,
  override_options: get_option('optimization') == '3' ? ['optimization=2'] : [],
  kwargs: library_options)

# The linker wraps only calls between units. In one unit with the exported malloc or operator new,
# tfmon's own blocks would go to the host's heap.
exports_lib = static_library('exports',
  'process/abrupt_ends.cc',
  'alloc/applied_allocator.cc',
  'process/loader_calls.cc',
  'alloc/malloc_family.cc',
  'alloc/mmap_family.cc',
  'alloc/operator_new.cc',
  'process/privileges.cc',
  'alloc/sanitizers.cc',
  'process/spawn.cc',
  'process/threads.cc',
  override_options: ['unity=off'], cpp_args: entry_args, kwargs: library_options)

size = cpp.sizeof('size_t') == 8 ? 'm' : 'j'
private_heap_args = []
foreach symbol : [
  'malloc', 'realloc', 'free', '_Znw@0@', '_Zna@0@', '_Znw@0@RKSt9nothrow_t', '_Zna@0@RKSt9nothrow_t',
  '_Znw@0@St11align_val_t', '_ZdlPv', '_ZdlPv@0@', '_ZdaPv', '_ZdaPv@0@', '_ZdlPvSt11align_val_t',
  '_ZdlPv@0@St11align_val_t',
]
  private_heap_args += '-Wl,--wrap=' + symbol.replace('@0@', size)
endforeach

# GNU ld and lld can add to their own layout. With other linkers the library starts a little slower.
link_order = meson.current_source_dir() / 'link_order.ld'
link_order_args = cpp.get_supported_link_arguments('-Wl,-T,' + link_order)

exports_map = meson.current_source_dir() / 'exports.map'
tfmon_library = shared_library('tfmon',
  'process/life_cycle.cc',
  'process/uncaught_exception.cc',
  'heap/wrapped_calls.cc',
  link_whole: [exports_lib, forwarding_lib, shim_lib, hooks_lib],
  link_with: messages_lib,
  dependencies: [settings_dep, cpp.find_library('dl', required: false)],
  gnu_symbol_visibility: 'hidden',
  # The system's libstdc++.so would shadow a newer one that the host brings.
  link_args: private_heap_args + link_order_args + [
    '-static-libstdc++',
    '-static-libgcc',
    '-Wl,--version-script=' + exports_map,
    '-Wl,-Bsymbolic-functions',
    '-Wl,--gc-sections',
    '-Wl,-z,now',
    '-Wl,-z,nodelete',
  ],
  link_depends: [exports_map, link_order],
  override_options: ['b_lto=false'],
  install: true,
  install_dir: libdir)

# Relative to its own place, so that the prefix can be moved.
pkgconfig_dir = libdir / 'pkgconfig'
to_prefix = []
foreach part : pkgconfig_dir.split('/')
  to_prefix += '..'
endforeach
configure_file(
  input: 'tfmon.pc.in',
  output: 'tfmon.pc',
  configuration: {
    'to_prefix': '/'.join(to_prefix),
    'includedir': get_option('includedir'),
    'libdir': libdir,
    'version': meson.project_version(),
  },
  install: not is_for_wheel,
  install_dir: pkgconfig_dir)
