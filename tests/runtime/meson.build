# The wheel that these run with exists for native builds only.
if not meson.is_cross_build()
  # The allocations are the point, so the compiler must not remove them.
  shared_module('probe_op', 'probe_op.cc', cpp_args: '-fno-builtin', dependencies: threads_dep)
  shared_module('own_new', 'own_new.cc')
  shared_module('keeping_new', 'keeping_new.cc')
  shared_module('early_interpreter', 'early_interpreter.c', kwargs: host_options)
  executable('reloading_host', 'reloading_host.c', kwargs: host_options, export_dynamic: true)
  # The tests link these, so that configuring needs no Python package.
  litert_runner_source = files('litert_runner.c')
  static_library('litert_host', 'litert_host.c', litert_runner_source,
    c_args: '-fno-builtin', include_directories: root_include)
endif
