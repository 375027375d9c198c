# The copy in the build folder serves a `tfmon run` that is not installed.
foreach name : ['__init__.py', 'py.typed']
  configure_file(input: name, output: name, copy: true,
    install_dir: get_option('datadir') / 'tfmon/python/tfmon')
endforeach
