subdir('python/tfmon')
