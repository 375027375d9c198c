subdir('text')

report_sources = files(
  'names.cc',
)
report_lib = static_library('report', report_sources, text_sources,
  dependencies: buffer_dep, gnu_symbol_visibility: 'hidden', pic: true)
report_dep = declare_dependency(link_with: report_lib, dependencies: buffer_dep)

if not get_option('command').disabled()
  subdir('export')
  subdir('page')
  subdir('cli')
endif
