text_test_sources = files('escape_test.cc', 'findings_test.cc', 'remedies_test.cc',
  'units_test.cc', 'views_test.cc')
text_test_libs = []
if not get_option('command').disabled()
  text_test_sources += files('run_footprint_test.cc', 'tables_test.cc', 'verdicts_test.cc')
  text_test_libs = [page_tables_lib, verdicts_lib]
endif

test('text',
  executable('text_test', text_test_sources, link_with: text_test_libs,
    dependencies: [report_dep, gtest_dep], override_options: unit_test_options),
  protocol: 'gtest', suite: 'unit')
