"""One reader a format, each with `recognises(file, text)` and `read(files, labels)`.

A reader records what its files say. Finding the images and cleaning the boxes happen elsewhere, once for all.
"""
