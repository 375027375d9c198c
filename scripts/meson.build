subdir('python/tfmon')
install_man('../docs/tfmon.1')
