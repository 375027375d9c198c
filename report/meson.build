subdir('strings')
subdir('leaks')
subdir('findings')
subdir('rows')
subdir('tables')
subdir('text')

report_sources = strings_sources + leaks_sources + findings_sources + rows_sources
report_sources += tables_sources + files(
  'advice/budget.cc',
  'advice/code_text.cc',
  'advice/model_usage.cc',
  'advice/native_snippets.cc',
  'advice/python_snippets.cc',
  'advice/remedies.cc',
  'advice/wording.cc',
  'frames.cc',
  'names.cc',
  'owners.cc',
  'python_frames.cc',
  'read/arenas.cc',
  'read/capture_file.cc',
  'read/courses.cc',
  'read/evidence.cc',
  'read/find_tables.cc',
  'read/layers.cc',
  'read/live_writer.cc',
  'read/notes.cc',
  'read/old_formats.cc',
  'read/old_trends.cc',
  'read/process_facts.cc',
  'read/python_functions.cc',
  'read/read_report.cc',
  'read/rss_parts.cc',
  'read/snapshot.cc',
  'read/snapshot_checks.cc',
  'read/stored_timeline.cc',
)
# The library runs this code once, so its size is what a host pays for.
for_size = get_option('optimization') in ['2', '3'] ? ['optimization=s'] : []
report_lib = static_library('report', report_sources, text_sources, override_options: for_size,
  dependencies: buffer_dep, gnu_symbol_visibility: 'hidden', pic: true)
report_dep = declare_dependency(link_with: report_lib, dependencies: buffer_dep)

if not get_option('command').disabled()
  subdir('export')
  subdir('page')
  subdir('cli')
endif
