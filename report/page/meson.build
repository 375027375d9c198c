# D3 3.5 is the newest chart library that every supported Debian and Ubuntu packages. It has no
# architecture, so a cross build takes the build machine's.
d3_script = '/usr/share/javascript/d3/d3.min.js'
if not import('fs').is_file(d3_script)
  error('The tfmon command needs the libjs-d3 package. -Dcommand=disabled builds the library alone.')
endif

page_template = custom_target('page_template',
  input: [
    'embed.py',
    'web/page.html',
    'web/page.css',
    '/usr/share/doc/libjs-d3/copyright',
    d3_script,
    'web/common.js',
    'web/table.js',
    'web/overview.js',
    'web/breakdown.js',
    'web/chart.js',
    'web/spans.js',
    'web/timeline.js',
    'web/owners.js',
    'web/tensors.js',
    'web/flame.js',
    'web/main.js',
  ],
  output: 'template.cc',
  command: [find_program('python3', native: true), '@INPUT@', '--output', '@OUTPUT@'])

page_dependencies = [report_dep, export_dep, dependency('nlohmann_json')]
page_lib = static_library('page', 'page.cc', 'call_tree.cc', 'reduced_timeline.cc', page_template,
  dependencies: page_dependencies)
page_dep = declare_dependency(link_with: page_lib, dependencies: [report_dep, export_dep])
