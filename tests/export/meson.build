# Optimised, so that there is an inlined call to resolve.
known_blocks_options = ['debug=true', 'optimization=2', 'unity=off']
foreach name, link_args : {
  'known_blocks': ['-pie', '-Wl,--build-id'],
  'known_blocks_fixed_address': ['-no-pie', '-Wl,--build-id'],
  'known_blocks_other_build': ['-pie', '-Wl,--build-id=0x0123456789abcdef'],
  'known_blocks_no_build_id': ['-pie', '-Wl,--build-id=none'],
}
  executable(name, 'known_blocks.cc', cpp_args: ['-fno-builtin', '-fPIE'], link_args: link_args,
    include_directories: root_include, override_options: known_blocks_options)
endforeach
