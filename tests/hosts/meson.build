# Without -fno-builtin the compiler removes allocations whose result is unused.
host_arguments = ['-D_GNU_SOURCE', '-fno-builtin']
host_arguments += cpp.get_supported_arguments('-Wno-use-after-free')
host_dependencies = [threads_dep, cpp.find_library('dl')]
host_options = {
  'c_args': host_arguments,
  'cpp_args': host_arguments + ['-fsized-deallocation'],
  'include_directories': root_include,
  'dependencies': host_dependencies,
  # dlsym_allocates needs its tail call, whatever the build type.
  'override_options': ['optimization=2'],
}
plugin_options = host_options + {
  'c_args': host_arguments + ['-DPLUGIN'],
  'cpp_args': host_options['cpp_args'] + ['-DPLUGIN'],
}

subdir('programs')

weak_hooks_source = files('weak_hooks.cc')
weak_hooks_library = shared_library('weak_hooks', weak_hooks_source, kwargs: host_options)

foreach name : ['emulated_device', 'fatal_request', 'isolation', 'malloc_wrapper', 'witness']
  shared_module(name, 'tools' / name + '.c', kwargs: host_options)
endforeach
executable('with_fault', 'tools/with_fault.c', kwargs: host_options, link_args: '-static')

executable('capture_move', 'probes/capture_move.c', kwargs: host_options, export_dynamic: true)
foreach source : [
  'deep_binding.c', 'handler_maps.c', 'loader_lock.c', 'mappings.c', 'resident.c', 'sized_free.c',
  'early_calls.c', 'endings.c', 'endless.c',
  'entry_points.cc', 'own_new.cc', 'plugin_host.c', 'stopped_thread.c', 'threads.c']
  executable(source.split('.')[0], 'probes' / source, kwargs: host_options)
endforeach
foreach name : ['scripted_loads', 'scripted_runtime']
  executable(name, 'probes' / name + '.cc', '../unit/hooks/scripted_interpreter.cc',
             kwargs: host_options)
endforeach
shared_module('plugin', 'probes/plugin.c', kwargs: host_options, link_args: '-Wl,-z,lazy')
# It has no _init to announce it.
shared_module('bare_plugin', 'probes/plugin.c', kwargs: host_options,
              link_args: ['-nostartfiles', '-Wl,-z,lazy'])
shared_module('own_new', 'probes/own_new.cc', kwargs: plugin_options)
executable('api_pie', 'probes/api.c', kwargs: host_options, pie: true)
executable('api_fixed', 'probes/api.c', link_args: '-no-pie',
           kwargs: host_options + {'c_args': host_arguments + ['-fno-pie']})
# 32-bit Arm has no tables by default for a function that cannot throw.
executable('failed_op', 'probes/failed_op.cc', link_with: weak_hooks_library,
           kwargs: host_options + {'cpp_args': host_arguments + ['-funwind-tables']})
executable('measure', 'probes/measure.cc', kwargs: host_options, link_with: weak_hooks_library)
executable('secure', 'probes/secure.c', kwargs: host_options, link_with: tfmon_library,
           build_rpath: meson.project_build_root() / 'shim')

if not meson.is_cross_build()
  executable('with_calls', 'tools/with_calls.c',
             kwargs: host_options + {'dependencies': dependency('libseccomp')})
  foreach allocator : ['jemalloc', 'tcmalloc', 'mimalloc']
    executable('entry_points_' + allocator, 'probes/entry_points.cc', kwargs: host_options + {
      'dependencies': host_dependencies + [cpp.find_library(allocator)]})
  endforeach
endif
