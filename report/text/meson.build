text_sources = files(
  'escape.cc',
  'units.cc',
)
