# These read a target and trust nothing in it, so a fuzzer links them too.
target_sources = files(
  'heap/breakdown.cc',
  'heap/heap_index.cc',
  'heap/heap_walk.cc',
  'target/core.cc',
  'target/dump.cc',
  'target/process.cc',
  'target/target.cc',
)
if get_option('command').disabled()
  subdir_done()
endif

libelf_dep = dependency('libelf')
target_lib = static_library('target', target_sources, dependencies: [buffer_dep, libelf_dep])

inspect_lib = static_library('inspect',
  'capture.cc',
  'micro_arenas.cc',
  'runtime/interpreters.cc',
  'runtime/mapped_files.cc',
  'runtime/mirror.cc',
  'runtime/xnnpack_blocks.cc',
  'runtime/xnnpack_plan.cc',
  'snapshot.cc',
  dependencies: buffer_dep, override_options: for_size)
# The command takes only those functions of hooks/ that read a runtime.
inspect_dep = declare_dependency(
  link_with: [inspect_lib, target_lib, hooks_lib],
  link_args: '-Wl,--gc-sections',
  dependencies: [buffer_dep, libelf_dep, cpp.find_library('dl', required: false)])
