"""One module for each annotation format.

Each has ``read(text, mistakes)``, which yields `Record`s and notes those that it must leave out.
Most have ``write(file, records, contents)``.
"""
