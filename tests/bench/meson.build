# -fno-builtin: the compiler must not remove the calls that are being measured.
foreach workload : ['churn', 'faults', 'handoff', 'hold', 'stacks', 'trivial']
  executable(workload, workload + '.c', c_args: '-fno-builtin', pie: true,
    include_directories: root_include, dependencies: threads_dep)
endforeach

# -fno-plt: the floor pays for one indirect jump and no more.
shared_module('forward', 'forward.c', c_args: '-fno-plt')

if not meson.is_cross_build() and meson.get_compiler('c').has_header('valgrind/callgrind.h')
  shared_module('counting', 'counting.c')
endif
