prefix = get_option('prefix')

# Apart from the rest, so that unit tests can judge reports that no real run gives.
verdicts_lib = static_library('verdicts', 'compare/budgets.cc', 'compare/pairs.cc', 'compare/verdicts.cc',
  'run_footprint.cc',
  dependencies: report_dep, override_options: ['optimization=1'])

tfmon_command = executable('tfmon',
  'captures.cc',
  'check.cc',
  'child.cc',
  'group_signals.cc',
  'compare/comparison.cc',
  'diff.cc',
  'export.cc',
  'inspect.cc',
  'latest_run.cc',
  'launch.cc',
  'main.cc',
  'man_page.cc',
  'mistakes.cc',
  'output_file.cc',
  'pause.cc',
  'advise.cc',
  'death.cc',
  'report.cc',
  'runs.cc',
  'run.cc',
  'run_folder.cc',
  'suggestions.cc',
  'terminal.cc',
  'top.cc',
  'trial_runner.cc',
  'try.cc',
  'values.cc',
  'watcher.cc',
  'usage.cc',
  link_with: verdicts_lib,
  cpp_args: [
    '-DTFMON_BINDIR="@0@"'.format(prefix / bindir),
    '-DTFMON_LIBDIR="@0@"'.format(prefix / libdir),
    '-DTFMON_DATADIR="@0@"'.format(prefix / datadir),
  ],
  dependencies: [report_dep, export_dep, page_dep, inspect_dep],
  # Nothing here is hot, and CLI11 is slow to optimise.
  override_options: ['optimization=1'],
  install: true,
  install_dir: bindir)

if meson.can_run_host_binaries() and not is_for_wheel
  custom_target('tfmon.1', output: 'tfmon.1', command: [tfmon_command, '--man-page'], capture: true,
    install: true, install_dir: get_option('mandir') / 'man1')
endif
install_data('tfmon.bash', rename: 'tfmon',
  install_dir: datadir / 'bash-completion/completions')
