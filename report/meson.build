subdir('analysis/findings')
subdir('render/tables')

report_sources = findings_sources + tables_sources + files(
  'strings/escape.cc',
  'strings/screen.cc',
  'strings/setting_text.cc',
  'strings/units.cc',
  'model/frames.cc',
  'model/names.cc',
  'model/owners.cc',
  'model/python_frames.cc',
  'read/arenas.cc',
  'read/capture_file.cc',
  'read/courses.cc',
  'read/evidence.cc',
  'read/find_tables.cc',
  'read/layers.cc',
  'read/live_writer.cc',
  'read/notes.cc',
  'read/legacy/old_formats.cc',
  'read/legacy/old_trends.cc',
  'read/process_facts.cc',
  'read/python_functions.cc',
  'read/read_report.cc',
  'read/rss_parts.cc',
  'read/snapshot.cc',
  'read/snapshot_checks.cc',
  'read/stored_timeline.cc',
  'analysis/leaks/climb.cc',
  'analysis/leaks/culprits.cc',
  'analysis/leaks/floors.cc',
  'analysis/leaks/growth.cc',
  'analysis/leaks/idle_growth.cc',
  'analysis/leaks/judgement.cc',
  'analysis/leaks/leaks.cc',
  'analysis/leaks/measure_verdict.cc',
  'analysis/leaks/older_method.cc',
  'analysis/leaks/pace.cc',
  'analysis/leaks/sawtooth.cc',
  'analysis/leaks/shapes.cc',
  'analysis/leaks/wording.cc',
  'analysis/remedies/budget.cc',
  'analysis/remedies/code_text.cc',
  'analysis/remedies/model_usage.cc',
  'analysis/remedies/native_snippets.cc',
  'analysis/remedies/python_snippets.cc',
  'analysis/remedies/remedies.cc',
  'analysis/remedies/wording.cc',
  'render/rows/build_table.cc',
  'render/rows/owner_columns.cc',
  'render/rows/row.cc',
  'render/rows/table.cc',
  'render/csv.cc',
  'render/json.cc',
  'render/log.cc',
  'render/measure.cc',
)
# The library runs this code once, so its size is what a host pays for.
for_size = get_option('optimization') in ['2', '3'] ? ['optimization=s'] : []
report_lib = static_library('report', report_sources, override_options: for_size,
  dependencies: buffer_dep, gnu_symbol_visibility: 'hidden', pic: true)
report_dep = declare_dependency(link_with: report_lib, dependencies: buffer_dep)

subdir('python/tfmon')
if not is_for_wheel
  subdir('python/tfmon.dist-info')
  install_man('../docs/tfmon.1')
endif
if not get_option('command').disabled()
  subdir('export')
  subdir('page')
  subdir('cli')
endif
