export_dep = declare_dependency(dependencies: report_dep)
