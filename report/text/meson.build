text_sources = files()
