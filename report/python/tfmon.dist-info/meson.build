# How pytest finds the plugin beside a module that pip did not install.
foreach name : ['METADATA', 'entry_points.txt']
  configure_file(input: name + '.in', output: name,
    configuration: {'version': meson.project_version()},
    install_dir: datadir / 'tfmon/python/tfmon.dist-info')
endforeach
