# What both the library and the command link.
report_sources = files(
  'analysis/analyze.cc',
  'analysis/applied.cc',
  'analysis/findings/findings.cc',
  'analysis/findings/steady_state_allocation.cc',
  'analysis/leaks/account_trends.cc',
  'analysis/leaks/footprint_trend.cc',
  'analysis/leaks/leak_findings.cc',
  'analysis/leaks/leaks.cc',
  'analysis/leaks/pace.cc',
  'analysis/leaks/shapes.cc',
  'analysis/leaks/site_trends.cc',
  'analysis/leaks/trend.cc',
  'analysis/micro_notes.cc',
  'analysis/remedies/flag_remedies.cc',
  'analysis/remedies/input_remedies.cc',
  'analysis/remedies/model_remedies.cc',
  'analysis/remedies/model_usage.cc',
  'analysis/remedies/native_snippets.cc',
  'analysis/remedies/process_remedies.cc',
  'analysis/remedies/python_snippets.cc',
  'analysis/remedies/remedies.cc',
  'analysis/remedies/snippets.cc',
  'analysis/remedies/working_set.cc',
  'analysis/remedies/withheld.cc',
  'analysis/remedies/xnnpack_remedies.cc',
  'model/frames.cc',
  'model/names.cc',
  'model/sites.cc',
  'read/arenas.cc',
  'read/find_tables.cc',
  'read/histories.cc',
  'read/layers.cc',
  'read/micro_arenas.cc',
  'read/footprints.cc',
  'read/process_facts.cc',
  'read/read_facts.cc',
  'read/rss_parts.cc',
  'read/sites.cc',
  'read/snapshot.cc',
  'read/snapshot_checks.cc',
  'read/stored_timeline.cc',
  'render/measure.cc',
  'render/rows/row.cc',
  'render/rows/table.cc',
  'render/tables/blocks.cc',
  'render/tables/breakdown.cc',
  'render/tables/catalog.cc',
  'render/tables/findings.cc',
  'render/tables/first_screen.cc',
  'render/tables/first_screen_findings.cc',
  'render/tables/first_screen_micro.cc',
  'render/tables/first_screen_needs.cc',
  'render/tables/first_screen_places.cc',
  'render/tables/layers.cc',
  'render/tables/micro.cc',
  'render/tables/owners.cc',
  'render/tables/plans.cc',
  'render/tables/sites.cc',
  'render/tables/summary.cc',
  'render/tables/workers.cc',
  'render/views.cc',
  'strings/escape.cc',
  'strings/screen.cc',
  'strings/setting_text.cc',
  'strings/units.cc',
)
# The library runs this code once, so its size is what a host pays for.
report_lib = static_library('report', report_sources, override_options: for_size,
  dependencies: buffer_dep, gnu_symbol_visibility: 'hidden', pic: true)
report_dep = declare_dependency(link_with: report_lib, dependencies: buffer_dep)

# Only the command opens files, which can be of an older format.
capture_file_sources = files('capture_file.cc', 'read/legacy/old_formats.cc',
  'read/legacy/old_slots.cc')

subdir('python/tfmon')
if not is_for_wheel
  subdir('python/tfmon.dist-info')
endif
if not get_option('command').disabled()
  capture_file_dep = declare_dependency(dependencies: report_dep,
    link_with: static_library('capture_file', capture_file_sources, dependencies: report_dep))
  subdir('export')
  subdir('page')
  subdir('cli')
endif
