# An application that takes tfmon from pkg-config, or else from subprojects/tfmon.
project('consumer', 'c', default_options: ['c_std=c99', 'warning_level=3', 'werror=true'])

executable('consumer', 'consumer.c', dependencies: dependency('tfmon'))
