# The tests build these against an installed tfmon. They are here for the warnings and the linter.
executable('consumer', 'consumer/consumer.c', dependencies: tfmon_dep)
executable('instrumented_runtime', 'instrumented_runtime.cc')
