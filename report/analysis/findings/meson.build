# The kinds of finding after the leaks, most serious first. NAME.cc defines findings::NAME::kKind.
findings = [
  'allocator_retention',
  'unshared_after_fork',
  'high_water',
  'duplicate_weights',
  'steady_state_allocation',
]

findings_sources = files('findings.cc')
foreach name : findings
  findings_sources += files(name + '.cc')
endforeach
configure_file(output: 'list.h',
  configuration: {'TFMON_FINDINGS(X)': 'X(' + ') X('.join(findings) + ')'})
