test('core',
  executable('core_test',
    'accounts_test.cc',
    'event_buffer_test.cc',
    'maps_test.cc',
    'reading_test.cc',
    '../../../hooks/attach/op_names.cc',
    dependencies: [settings_dep, gtest_dep], override_options: ['optimization=0']),
  protocol: 'gtest', suite: 'unit')
