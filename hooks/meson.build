# The host's exceptions pass through some of these frames, and its unwinder cannot run clean-ups
# that belong to the library's private C++ runtime. Without exceptions there are none.
no_cleanup_args = ['-fno-exceptions', '-fasynchronous-unwind-tables']

# This code runs only with TFMON_APPLY, and waits for the kernel.
apply_lib = static_library('apply',
  'apply/large_blocks.cc',
  'apply/loads.cc',
  'apply/weight_cache.cc',
  'attach/trial.cc',
  'attach/unrecorded_loads.cc',
  cpp_args: no_cleanup_args, override_options: for_size, dependencies: buffer_dep,
  gnu_symbol_visibility: 'hidden', pic: true)

# The sampler calls this, and catches its exception if it is refused memory.
runtime_api_lib = static_library('runtime_api', 'attach/runtime_api.cc',
  override_options: get_option('optimization') == '3' ? ['optimization=2'] : [],
  dependencies: buffer_dep, gnu_symbol_visibility: 'hidden', pic: true)

# This code runs once for each arena of TFLite Micro. It trusts nothing, so a fuzzer links it too.
micro_sources = files(
  'micro/arena_reader.cc',
  'micro/arena_search.cc',
  'micro/micro_model.cc',
)
micro_lib = static_library('micro', micro_sources, 'micro/arena_facts.cc', 'attach/micro_heap.cc',
  cpp_args: no_cleanup_args, override_options: for_size, dependencies: buffer_dep,
  gnu_symbol_visibility: 'hidden', pic: true)

hooks_lib = static_library('hooks',
  'attach/block_classifier.cc',
  'attach/control_flow.cc',
  'attach/delegates.cc',
  'attach/external_delegate.cc',
  'attach/hooked_invoke.cc',
  'attach/import_redirects.cc',
  'attach/invokes.cc',
  'attach/kernel_calls.cc',
  'attach/kernels.cc',
  'attach/nodes.cc',
  'attach/observer.cc',
  'attach/runtime_marker.cc',
  'attach/runtime_search.cc',
  'attach/subgraphs.cc',
  'attach/symbol_binding.cc',
  'attach/workers.cc',
  'elf/loaded_object.cc',
  'elf/object_table.cc',
  'graph/graph_registry.cc',
  'graph/interpreter_use.cc',
  'graph/live_delegates.cc',
  'graph/model_file.cc',
  'graph/model_identity.cc',
  'graph/model_table.cc',
  'graph/stored_weights.cc',
  'graph/tensor_names.cc',
  'heap/allocations.cc',
  'heap/call_stacks.cc',
  'heap/huge_blocks.cc',
  'heap/mappings.cc',
  'heap/observer.cc',
  'heap/scopes.cc',
  'heap/thread_state.cc',
  'model/arena_plan.cc',
  'model/holdings.cc',
  'model/layers.cc',
  'model/micro_kinds.cc',
  'model/subgraph_stats.cc',
  'model/weights.cc',
  'process/monitor.cc',
  'profiler/api.cc',
  'profiler/hook_blocks.cc',
  'profiler/hook_scopes.cc',
  'profiler/profiler_hooks.cc',
  'stacks/cpython.cc',
  'stacks/python_lines.cc',
  'stacks/unwinder.cc',
  'tflite/op_names.cc',
  'tflite/subgraph_layout.cc',
  'tflite/subgraph_reader.cc',
  'tflite/subgraph_search.cc',
  'xnnpack/blocks.cc',
  'xnnpack/delegate_calls.cc',
  'xnnpack/delegated_layers.cc',
  'xnnpack/tables.cc',
  host_machine.cpu_family() == 'arm' ? 'stacks/arm_rules.cc' : 'stacks/dwarf_rules.cc',
  cpp_args: no_cleanup_args + library_args,
  link_whole: [apply_lib, runtime_api_lib, micro_lib],
  dependencies: buffer_dep,
  gnu_symbol_visibility: 'hidden',
  pic: true)

strong_hooks_lib = static_library('strong_hooks', 'profiler/strong_hooks.cc',
  cpp_args: no_cleanup_args, include_directories: root_include, pic: true)
strong_hooks_object = custom_target('tfmon_hooks.o',
  input: strong_hooks_lib.extract_all_objects(recursive: false),
  output: 'tfmon_hooks.o',
  command: ['cp', '@INPUT@', '@OUTPUT@'],
  install: not is_for_wheel,
  install_dir: libdir / 'tfmon',
  build_by_default: true)

install_data('include/tfmon.h', install_dir: includedir)
tfmon_dep = declare_dependency(
  include_directories: include_directories('include'),
  dependencies: cpp.find_library('dl', required: false))
meson.override_dependency('tfmon', tfmon_dep)
