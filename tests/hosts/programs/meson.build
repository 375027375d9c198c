# Ordinary programs that heap profilers break. Each passes by printing "ok" and exiting with 0.
host_programs = [
  'abrupt_exit.c', 'address_limit.c', 'aligned_blocks.cc', 'cancellation.c', 'chdir_away.c',
  'close_all_fds.c', 'cxx_plugin.cc', 'dlclose_reload.c', 'dlerror_kept.c', 'dlopen_deepbind.c',
  'dlopen_runpath.c', 'dlsym_allocates.c', 'early_alloc.c', 'errno_kept.c', 'exit_while_busy.c',
  'fibers.c', 'fork_handlers.c', 'fork_in_handler.c', 'fork_threads.c', 'jit_frames.cc',
  'last_thread_exits.c',
  'late_alloc.c', 'mappings_kept.c', 'new_handler.cc', 'no_cxx_runtime.c', 'own_malloc.c',
  'phdr_callback.c', 'process_title.c', 'realloc_zero.c', 'signals_kept.c', 'size_overflow.c',
  'small_stacks.c', 'spawn_exec.c', 'static_tls.c', 'stderr_reused.c', 'tls_destructors.cc',
]
# These are built a second time with -DPLUGIN, as the library that they load.
hosts_with_plugin = [
  'cxx_plugin', 'dlclose_reload', 'dlopen_deepbind', 'dlopen_runpath', 'late_alloc', 'own_malloc',
  'phdr_callback', 'static_tls',
]

foreach source : host_programs
  name = source.split('.')[0]
  executable(name, source, kwargs: host_options, build_rpath: '$ORIGIN')
  if name in hosts_with_plugin
    shared_module(name, source, kwargs: plugin_options)
  endif
endforeach
