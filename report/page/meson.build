page_python = find_program('python3', native: true)

chart_library = custom_target('chart_library',
  input: ['chart_library.py', 'requirements.txt'],
  output: 'chart_library.js',
  command: [page_python, '@INPUT@', '--wheels=' + get_option('wheels'), '--output', '@OUTPUT@'])

page_template = custom_target('page_template',
  input: [
    'embed.py',
    'web/page.html',
    'web/page.css',
    chart_library,
    # A module stands after those that it imports.
    'web/common.js',
    'web/table.js',
    'web/tabs.js',
    'web/plot.js',
    'web/history.js',
    'web/overview.js',
    'web/advice.js',
    'web/breakdown.js',
    'web/chart.js',
    'web/spans.js',
    'web/timeline.js',
    'web/flame.js',
    'web/plans.js',
    'web/weights.js',
    'web/main.js',
  ],
  output: 'template.cc',
  command: [page_python, '@INPUT@', '--output', '@OUTPUT@'])

# Apart from the rest, so that a unit test can see a table of its own on the page.
page_tables_lib = static_library('page_tables', 'tables.cc', dependencies: report_dep,
  override_options: ['optimization=1'])

page_lib = static_library('page', 'page.cc', 'call_tree.cc', 'conclusions.cc', 'reduced_timeline.cc',
  page_template, link_with: page_tables_lib,
  dependencies: [report_dep, export_dep, dependency('nlohmann_json')])
page_dep = declare_dependency(link_with: page_lib, dependencies: [report_dep, export_dep])
