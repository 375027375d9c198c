foreach area : ['core', 'text']
  if fs.exists(area / 'meson.build')
    subdir(area)
  endif
endforeach
