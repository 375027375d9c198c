# The tests build these against an installed tfmon. Here they only get compiler flags for clang-tidy.
executable('consumer', 'consumer/consumer.c', include_directories: '../../hooks',
  build_by_default: false)
executable('instrumented_runtime', 'instrumented_runtime.cc', build_by_default: false)
