module_files = [
  '__init__.py',
  '__main__.py',
  '_display.py',
  '_kernel.py',
  '_launch.py',
  '_library.py',
  '_measure.py',
  'py.typed',
  'pytest_plugin.py',
]
# For the Pythons that `tfmon run` starts. The copy in the build folder serves one not installed.
foreach name : module_files
  configure_file(input: name, output: name, copy: true,
    install_dir: datadir / 'tfmon/python/tfmon')
endforeach
if is_for_wheel
  python.install_sources(module_files, subdir: 'tfmon', pure: false)
endif
