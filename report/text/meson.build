text_sources = files(
  'csv.cc',
  'escape.cc',
  'json.cc',
  'log.cc',
  'log_graph.cc',
  'log_overview.cc',
  'log_owners.cc',
  'micro.cc',
  'owners.cc',
  'records.cc',
  'screen.cc',
  'units.cc',
)
