# A static program cannot be linked with a sanitizer.
if get_option('b_sanitize') == 'none'
  executable('static_launcher', 'launcher.c', link_args: '-static')
  executable('two_ops', 'two_ops.cc', dependencies: cpp.find_library('dl'),
    cpp_args: '-fno-builtin', override_options: ['optimization=0', 'debug=true'])
endif
