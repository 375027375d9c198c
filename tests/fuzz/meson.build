# For a longer run, start a fuzzer by hand with a folder for its corpus and a larger
# -max_total_time.
samples = []
sample_paths = []
foreach name : ['v3_killed', 'v3', 'v2', 'v1', 'v1_killed']
  samples += custom_target(name + '.tfmon', input: 'sample_@0@.tfmon.gz'.format(name),
                           output: name + '.tfmon', command: ['gzip', '-dc', '@INPUT@'],
                           capture: true)
  sample_paths += '"@0@"'.format(samples[-1].full_path())
endforeach
sample_args = [
  '-DSAMPLE_CAPTURES=' + ','.join(sample_paths),
  '-DSAMPLE_MODEL="@0@"'.format(meson.current_source_dir() / '../models/while_growing.tflite'),
]
fuzzer_arguments = {
  'capture': ['-max_len=400', '-len_control=0'],
  'micro': ['-max_len=120', '-len_control=0'],
  'core': ['-max_len=400', '-len_control=0'],
  'settings': ['-max_len=5000', '-dict=' + meson.current_source_dir() / 'settings.dict'],
}
is_fuzzing = cpp.get_id() == 'clang' and get_option('b_sanitize').contains('address')
if is_fuzzing
  fuzzed_lib = static_library('fuzzed', buffer_sources, report_sources, capture_file_sources,
                              micro_sources, '../../hooks/tflite/op_names.cc', target_sources,
                              '../../shim/output/settings.cc', include_directories: root_include,
                              cpp_args: '-fsanitize=fuzzer-no-link',
                              dependencies: dependency('libelf'))
endif

foreach name, arguments : fuzzer_arguments
  # Compiled in every build, for the warnings and the linter.
  target = static_library(name + '_fuzz_target', name + '_fuzzer.cc',
                          include_directories: root_include,
                          cpp_args: sample_args)
  if is_fuzzing
    fuzzer = executable(name + '_fuzzer', link_whole: target, link_with: fuzzed_lib,
                        link_args: '-fsanitize=fuzzer')
    test(name + ' fuzzer', fuzzer, suite: 'fuzz', depends: samples, timeout: 60,
         args: arguments + ['-seed=1', '-max_total_time=15', '-timeout=20', '-malloc_limit_mb=256'])
  endif
endforeach
