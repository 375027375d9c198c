# The tables, in the log's order. NAME.cc defines tables::NAME::kTable.
tables = [
  'workers',
  'summary',
  'findings',
  'remedies',
  'layers',
  'breakdown',
  'details',
  'ops',
  'owners',
  'allocators',
  'peak',
  'tensors',
  'subgraphs',
  'plans',
  'arena_tensors',
  'holdings',
  'delegates',
  'arena',
  'allocations',
  'call_sites',
  'models',
  'latest_breakdown',
  'process',
]

tables_sources = files('catalog.cc', 'history.cc', 'micro.cc', 'op_rows.cc',
  'stacks.cc', 'surroundings.cc')
foreach name : tables
  tables_sources += files(name + '.cc')
endforeach
configure_file(output: 'list.h',
  configuration: {'TFMON_REPORT_TABLES(X)': 'X(' + ') X('.join(tables) + ')'})
